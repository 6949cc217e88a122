package script

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/tinylib/msgp/msgp"

	"envoy-rls/internal/limits"
)

// Resolve sets the Result of every check from the script's reply.
func (b *Batch) Resolve(reply string) error {
	if err := b.read([]byte(reply)); err != nil {
		return fmt.Errorf("unexpected reply from the script: %w", err)
	}
	b.checkSlots = b.checkSlots[:0]
	for _, key := range b.keyOf {
		b.checkSlots = append(b.checkSlots, &b.slots[key])
	}
	for checks, slots := range b.calls {
		limits.Apply(checks, slots, b.now)
	}
	return nil
}

// calls yields each call's checks with their slots.
func (b *Batch) calls(yield func([]*limits.Check, []*limits.Slot) bool) {
	start := 0
	for _, end := range b.ends {
		if !yield(b.checks[start:end], b.checkSlots[start:end]) {
			return
		}
		start = end
	}
}

func (b *Batch) read(reply []byte) error {
	now, reply, err := msgp.ReadInt64Bytes(reply)
	if err != nil {
		return err
	}
	count, reply, err := msgp.ReadArrayHeaderBytes(reply)
	if err != nil {
		return err
	}
	if int(count) != len(b.keys) {
		return fmt.Errorf("%d values for %d keys", count, len(b.keys))
	}
	b.now, b.slots = float64(now), b.slots[:0]
	for range count {
		var value []byte
		if msgp.NextType(reply) == msgp.BoolType {
			_, reply, err = msgp.ReadBoolBytes(reply)
		} else {
			value, reply, err = msgp.ReadStringZC(reply)
		}
		if err != nil {
			return err
		}
		b.slots = append(b.slots, limits.Slot{State: decodeState(value)})
	}
	return nil
}

// decodeState is read_state of decide.lua.
func decodeState(value []byte) (s limits.State) {
	const size, short, long = 8, 3, 4
	count := len(value) / size
	if count < short || len(value)%size != 0 {
		return s
	}
	number := func(i int) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(value[i*size:])) }
	s.At, s.Used, s.Extra = number(0), number(1), number(2)
	if count >= long {
		s.Until, s.Log = number(short), make([]float64, count-long)
		for i := range s.Log {
			s.Log[i] = number(long + i)
		}
	}
	return s
}
