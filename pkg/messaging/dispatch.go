package messaging

import (
	"context"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/vmihailenco/msgpack/v5"
)

// Dispatch queues a request for each partition.
func (b *Bus) Dispatch(ctx context.Context, job string, execution int64, partitions []int64) error {
	if _, err := b.consumer(ctx, job); err != nil {
		return b.failed(job, err)
	}
	subject := b.requestSubject(job, strconv.FormatInt(execution, 10))
	receipts := make([]jetstream.PubAckFuture, len(partitions))
	for i, partition := range partitions {
		data, err := msgpack.Marshal(Request{Version: version, Execution: execution, Partition: partition})
		if err != nil {
			return err
		}
		if receipts[i], err = b.js.PublishAsync(subject, data, jetstream.WithRetryAttempts(0)); err != nil {
			return b.failed(job, err)
		}
	}
	for _, receipt := range receipts {
		select {
		case <-receipt.Ok():
		case err := <-receipt.Err():
			return b.failed(job, err)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Drained reports whether no request for the job is queued. A partition that is
// still unowned then has lost its request.
func (b *Bus) Drained(ctx context.Context, job string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := b.consumer(ctx, job); err != nil {
		return false, b.failed(job, err)
	}
	// A handle of its own: Info writes to it, while a worker may be pulling on the shared one.
	consumer, err := b.js.Consumer(ctx, b.stream(), job)
	if err != nil {
		return false, b.failed(job, err)
	}
	info := consumer.CachedInfo()
	return info.NumPending == 0 && info.NumAckPending == 0, nil
}

// Withdraw removes the queued requests of an execution.
func (b *Bus) Withdraw(ctx context.Context, job string, execution int64) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := b.js.Stream(ctx, b.stream())
	if err == nil {
		err = stream.Purge(ctx, jetstream.WithPurgeSubject(b.requestSubject(job, strconv.FormatInt(execution, 10))))
	}
	return b.failed(job, err)
}

func (b *Bus) reportSubject(execution int64) string {
	return fmt.Sprintf("windrow.%s.report.%d", b.deployment, execution)
}

// Listen calls hear, one at a time, with the reports about an execution.
func (b *Bus) Listen(execution int64, hear func(Report)) (stop func(), err error) {
	subscription, err := b.conn.Subscribe(b.reportSubject(execution), func(msg *nats.Msg) {
		if report, err := decode[Report](msg.Data); err == nil {
			hear(report)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("NATS: %w", err)
	}
	return func() { _ = subscription.Unsubscribe() }, nil // it fails only if the connection is closed
}

// Capacity is 0: resident workers bring their own.
func (*Bus) Capacity() int { return 0 }
