package cli

import (
	"io"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"envoy-rls/internal/cli/settings"
)

// repeatsPerSecond bounds how often one message is logged, so that no client can fill a disk.
const repeatsPerSecond = 100

func newLogger(s settings.Log, w io.Writer) *zap.Logger {
	format := zapcore.EncoderConfig{
		TimeKey: "@timestamp", LevelKey: "level", MessageKey: "@message", // as log pipelines for envoyproxy/ratelimit expect
		EncodeTime: zapcore.RFC3339NanoTimeEncoder, EncodeLevel: zapcore.LowercaseLevelEncoder,
		EncodeDuration: zapcore.StringDurationEncoder,
	}
	encoder := zapcore.NewJSONEncoder(format)
	if !s.JSON {
		format.EncodeTime, format.EncodeLevel = zapcore.ISO8601TimeEncoder, zapcore.CapitalLevelEncoder
		encoder = zapcore.NewConsoleEncoder(format)
	}
	core := zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(w)), s.Level)
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Second, repeatsPerSecond, 0))
}
