package iam

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestATokenIsRenewedEarlyAndOutlastsAShortOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var issued atomic.Int64
		var broken atomic.Bool
		core, logs := observer.New(zap.InfoLevel)
		k := NewKeeper(func(context.Context) (Token, error) {
			if broken.Load() {
				return Token{}, errors.New("denied")
			}
			return Token{strconv.FormatInt(issued.Add(1), 10), time.Now().Add(time.Hour)}, nil
		}, zap.New(core))
		go k.Run(t.Context())
		after := func(wait time.Duration) string {
			time.Sleep(wait)
			password, err := k.Password()
			if err != nil {
				return err.Error()
			}
			return password
		}

		assert.Equal(t, "1", after(29*time.Minute))
		assert.Equal(t, "2", after(2*time.Minute))
		broken.Store(true)
		assert.Equal(t, "2", after(58*time.Minute))
		assert.Equal(t, "no IAM token: denied", after(2*time.Minute))
		broken.Store(false)
		assert.Equal(t, "3", after(2*time.Second))
		assert.Equal(t, 2, logs.Len(), "the outage and its end")
	})
}

func TestACloudThatHangsHoldsUpNeitherALoginNorAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung := make(chan struct{})
		defer close(hung)
		k := NewKeeper(func(context.Context) (Token, error) {
			<-hung
			return Token{}, nil
		}, zap.NewNop())
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		start := time.Now()
		k.Run(ctx)
		assert.Equal(t, 20*time.Second, time.Since(start))
		_, err := k.Password()
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}
