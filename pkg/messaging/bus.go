// Package messaging carries step requests and reports over NATS; all NATS client
// code is here. It belongs to the engine, and is not a stable API.
//
// A message only says that there is something to look at, and Postgres decides.
// The manager publishes again whatever stays unowned, so a message that is lost,
// doubled, late or garbled costs only time.
//
// Each deployment has one JetStream work queue, with a durable consumer for each
// job, so that a worker is offered only the jobs that it knows:
//
//	windrow.DEPLOYMENT.request.JOB.EXECUTION
//	windrow.DEPLOYMENT.report.EXECUTION       (not stored: only a live manager cares)
package messaging

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Bus is one process's connection to a deployment's queue.
type Bus struct {
	conn       *nats.Conn
	js         jetstream.JetStream
	log        *slog.Logger
	deployment string
	storage    jetstream.StorageType

	mu        sync.Mutex
	consumers map[string]jetstream.Consumer // by job; those known to exist
	// session ends when the connection drops, as the server then forgets our pulls.
	session    context.Context
	endSession context.CancelFunc
}

// Connect fails at once if the server cannot be reached. After that it reconnects for ever.
// Credentials and certificates come from the URL and from the NATS tools' usual variables.
func Connect(ctx context.Context, address, deployment string, log *slog.Logger) (*Bus, error) {
	options, err := security()
	if err != nil {
		return nil, flow.Refuse(err)
	}
	return connect(ctx, address, deployment, log, jetstream.FileStorage, options)
}

// ConnectEmbedded is Connect for a server of our own, for which those variables are not meant.
// It ends with this process, so its queue is kept in memory. No other deployment shares it, so
// it can be joined before the database has told us our id.
func ConnectEmbedded(ctx context.Context, address string, log *slog.Logger) (*Bus, error) {
	return connect(ctx, address, "embedded", log, jetstream.MemoryStorage, nil)
}

func connect(ctx context.Context, address, deployment string, log *slog.Logger, storage jetstream.StorageType, options []nats.Option) (*Bus, error) {
	b := &Bus{log: log, deployment: deployment, storage: storage, consumers: map[string]jetstream.Consumer{}}
	b.session, b.endSession = context.WithCancel(context.WithoutCancel(ctx))
	var err error
	b.conn, err = nats.Connect(address, append(options, nats.Name("windrow"), nats.Timeout(3*time.Second),
		nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond), nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(2*time.Second), nats.MaxPingsOutstanding(3),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Debug("NATS reported an error", "error", err) }),
		nats.ReconnectHandler(func(*nats.Conn) { b.forget() }))...)
	if _, malformed := errors.AsType[*url.Error](err); malformed {
		return nil, flow.Refuse(flow.Hint(errors.New("the NATS URL cannot be read"), "write it as nats://USER:PASSWORD@HOST:4222, with special characters percent-encoded")) // the error would show its password
	}
	if _, unresolved := errors.AsType[*net.OpError](err); unresolved && strings.Contains(address, "@") {
		err = errors.New("its host cannot be reached") // a password with a comma in it is taken for a host
	}
	if err != nil {
		return nil, flow.Hint(fmt.Errorf("cannot connect to NATS at %s: %w", Redact(address), err), connectHint(err))
	}
	if b.js, err = jetstream.New(b.conn, jetstream.WithPublishAsyncTimeout(callTimeout)); err == nil {
		err = b.createStream(ctx)
	}
	if err != nil {
		b.Close()
		return nil, flow.Hint(fmt.Errorf("cannot use JetStream at %s: %w", Redact(address), err), "start the server with JetStream on: nats-server -js")
	}
	return b, nil
}

// Redact returns NATS URLs without their passwords and tokens. As those may hold any
// character, all that comes before the last one goes too.
func Redact(address string) string { return address[strings.LastIndex(address, "@")+1:] }

// Close sends what is still buffered, and disconnects.
func (b *Bus) Close() { b.conn.Close() }

const callTimeout = 3 * time.Second

func (b *Bus) stream() string { return "WINDROW_" + b.deployment }

func (b *Bus) requestSubject(job, execution string) string {
	return "windrow." + b.deployment + ".request." + job + "." + execution
}

func (b *Bus) createStream(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := b.js.CreateStream(ctx, jetstream.StreamConfig{
		Name: b.stream(), Subjects: []string{b.requestSubject("*", "*")}, Retention: jetstream.WorkQueuePolicy,
		MaxMsgSize: maxMessageBytes, MaxAge: 24 * time.Hour, Storage: b.storage,
	})
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return nil // an operator has tuned it
	}
	return err
}

// consumer returns the queue of a job, creating it if the server has lost it.
func (b *Bus) consumer(ctx context.Context, job string) (jetstream.Consumer, error) {
	b.mu.Lock()
	consumer, known := b.consumers[job]
	b.mu.Unlock()
	if known {
		return consumer, nil
	}
	if !b.conn.IsConnected() {
		return nil, errors.New("not connected")
	}
	if err := b.createStream(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// A request is acknowledged as soon as a slot takes it, so one that is not has gone astray.
	consumer, err := b.js.CreateOrUpdateConsumer(ctx, b.stream(), jetstream.ConsumerConfig{
		Durable: job, FilterSubject: b.requestSubject(job, "*"), AckPolicy: jetstream.AckExplicitPolicy,
		AckWait: time.Second, MaxDeliver: -1, MaxWaiting: 16384, MemoryStorage: true,
	})
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.consumers[job] = consumer
	return consumer, nil
}

// forget has the queues looked up again, and waiting pulls made anew.
func (b *Bus) forget() {
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.consumers)
	b.endSession()
	b.session, b.endSession = context.WithCancel(context.WithoutCancel(b.session))
}

// failed words an error, after which the job's queue is not trusted to exist.
func (b *Bus) failed(job string, err error) error {
	if err == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.consumers, job)
	return fmt.Errorf("NATS: %w", err)
}
