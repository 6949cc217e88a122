// Package sparse logs troubles that any number of calls can have at once. It knows nothing of what they are.
package sparse

import (
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Log gives a logger that writes each message at most once a minute. That takes half a megabyte, so it is made when first needed.
type Log func() *zap.Logger

// New returns a Log that writes to log.
func New(log *zap.Logger) Log {
	return sync.OnceValue(func() *zap.Logger {
		return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
			return zapcore.NewSamplerWithOptions(core, time.Minute, 1, 0)
		}))
	})
}
