package messaging

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/vmihailenco/msgpack/v5"
)

// Receive waits a few seconds for one request of a job, and offers it to take. If
// take returns false the request goes back, for another worker. Only one is ever
// fetched, so a busy worker hoards nothing.
func (b *Bus) Receive(ctx context.Context, job string, take func(Request) bool) error {
	consumer, err := b.consumer(ctx, job)
	if err != nil {
		return b.failed(job, err)
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	b.mu.Lock()
	session := b.session
	b.mu.Unlock()
	defer context.AfterFunc(session, cancel)()

	msg, err := consumer.Next(jetstream.FetchContext(ctx))
	if err != nil && (ctx.Err() != nil || errors.Is(err, nats.ErrTimeout)) {
		return nil
	}
	if err != nil {
		return b.failed(job, err)
	}
	request, err := decode[Request](msg.Data())
	if err != nil {
		b.log.WarnContext(ctx, "dropped a request that cannot be read", "error", err)
		return b.failed(job, msg.Term())
	}
	if !take(request) {
		return b.failed(job, msg.Nak())
	}
	return b.failed(job, msg.Ack())
}

// Report tells the execution's manager to look. If it is lost, the manager looks a moment later.
func (b *Bus) Report(report Report) error {
	const longest = 2 << 10
	report.Version, report.Declined = version, report.Declined[:min(len(report.Declined), longest)]
	data, err := msgpack.Marshal(report)
	if err != nil {
		return err
	}
	return b.conn.Publish(b.reportSubject(report.Execution), data)
}

// Connected reports whether the server can be reached now.
func (b *Bus) Connected() bool { return b.conn.IsConnected() }
