package reports

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// countAfter returns the count of replicas after some time.
func (r *replica) countAfter(t *testing.T, wait time.Duration) int {
	time.Sleep(wait)
	synctest.Wait()
	assert.EqualValues(t, r.options.Census.Replicas(), r.observed.Load())
	return r.options.Census.Replicas()
}

func TestReplicasComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newBoards()
		stayer, leaver, crasher := start(t, "a", shared), start(t, "b", shared), start(t, "c", shared)
		assert.Equal(t, 3, stayer.countAfter(t, reportEvery))

		leaver.stop()
		synctest.Wait()
		assert.Equal(t, []string{"a", "c"}, names(stayer.View(t.Context())), "a replica that stops says so")
		assert.Equal(t, 2, stayer.countAfter(t, 3*reportEvery))

		crasher.link.Cut.Store(true)
		assert.Equal(t, 1, stayer.countAfter(t, 14*time.Second))
		assert.Equal(t, 2, crasher.countAfter(t, time.Hour), "the count outlasts an outage")
	})
}

func TestTheCountIsAssumedUntilTheBoardAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica("a", newBoards())
		r.link.Cut.Store(true)
		go r.Run(t.Context())
		assert.Equal(t, assumed, r.countAfter(t, time.Minute))
		r.link.Cut.Store(false)
		assert.Equal(t, 1, r.countAfter(t, reportEvery))
	})
}

func TestTheCountOutlastsAnEmptiedBoard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newBoards()
		first, second := start(t, "a", shared), start(t, "b", shared)
		assert.Equal(t, 2, first.countAfter(t, reportEvery))

		second.link.Cut.Store(true)
		require.NoError(t, shared.Remove(context.Background(), second.id))
		assert.Equal(t, 2, first.countAfter(t, 2*reportEvery), "the other gets time to report again")
		assert.Equal(t, 1, first.countAfter(t, reportEvery))
	})
}
