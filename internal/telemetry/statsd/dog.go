package statsd

import (
	"cmp"
	"context"
	"errors"
	"time"

	datadog "github.com/DataDog/datadog-go/v5/statsd"

	"envoy-rls/internal/telemetry/refstats"
)

type dog struct {
	address    string
	tags       []string
	mogrifiers []Mogrifier
}

// Dog returns a sink for DogStatsD over UDP. The first mogrifier that matches a name rewrites it.
func Dog(address string, tags map[string]string, mogrifiers []Mogrifier) Sink {
	sink := &dog{address: address, mogrifiers: mogrifiers}
	for key, value := range cleanTags(tags) {
		sink.tags = append(sink.tags, key+":"+value)
	}
	return sink
}

// flush makes a client each time, so that it follows an agent to a new address.
func (d *dog) flush(_ context.Context, read func() refstats.Changes) error {
	client, err := datadog.New(d.address, datadog.WithTags(d.tags), datadog.WithoutTelemetry(),
		datadog.WithoutClientSideAggregation(), datadog.WithWorkersCount(1), datadog.WithBufferPoolSize(1),
		datadog.WithSenderQueueSize(senderQueue))
	if err != nil {
		return err
	}
	return errors.Join(d.send(client, read()), client.Close())
}

// senderQueue is in packets. The client drops what does not fit, so it holds a whole flush of a full table.
const senderQueue = 1 << 15

func (d *dog) send(client *datadog.Client, changes refstats.Changes) (err error) {
	for stat, rise := range changes.Counters {
		if rise > 0 {
			name, tags := mogrify(d.mogrifiers, stat)
			err = cmp.Or(err, client.Count(name, int64(rise), tags, 1))
		}
	}
	name, tags := mogrify(d.mogrifiers, refstats.ResponseTime)
	rate := 1 / float64(oneIn(changes.Calls())) // The client does the sampling.
	for _, t := range changes.ResponseTimes {
		for range t.Calls {
			err = cmp.Or(err, client.Timing(name, time.Duration(t.Milliseconds)*time.Millisecond, tags, rate))
		}
	}
	return err
}
