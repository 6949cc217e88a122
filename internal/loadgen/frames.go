package loadgen

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"golang.org/x/net/http2"
)

// handleFrames acts on every frame that has wholly arrived, so it never waits.
func (c *conn) handleFrames(now time.Duration) error {
	for c.in.Buffered() >= frameHeaderLen {
		header, _ := c.in.Peek(frameHeaderLen)
		size := int(binary.BigEndian.Uint32(header) >> 8)
		if size > maxFrameSize {
			return fmt.Errorf("%q does not start an HTTP/2 frame", header)
		}
		if c.in.Buffered() < frameHeaderLen+size {
			break
		}
		frame, err := c.framer.ReadFrame()
		if err != nil {
			return err
		}
		if err := c.handle(frame, now); err != nil {
			return err
		}
	}
	return nil
}

func (c *conn) handle(frame http2.Frame, now time.Duration) error {
	switch f := frame.(type) {
	case *http2.HeadersFrame:
		c.headersFor, c.headersEndsCall = c.streams[f.StreamID], f.StreamEnded()
		return c.onHeaders(f.StreamID, f.HeaderBlockFragment(), f.HeadersEnded(), now)
	case *http2.ContinuationFrame:
		return c.onHeaders(f.StreamID, f.HeaderBlockFragment(), f.HeadersEnded(), now)
	case *http2.DataFrame:
		return c.onData(f, now)
	case *http2.RSTStreamFrame:
		c.onReset(f, now)
	case *http2.WindowUpdateFrame:
		if f.StreamID == 0 { // a stream's own window is of no more use once its request has left
			c.sendWindow += int(f.Increment)
		}
	case *http2.SettingsFrame:
		return c.onSettings(f)
	case *http2.PingFrame:
		if !f.IsAck() {
			return c.framer.WritePing(true, f.Data)
		}
	case *http2.GoAwayFrame:
		c.draining = true
		for id := range c.streams {
			if id > f.LastStreamID {
				c.owner.notBegun(c.release(id))
			}
		}
	}
	return nil
}

// onHeaders decodes even the headers of a cancelled stream, because they change HPACK's table.
func (c *conn) onHeaders(id uint32, fragment []byte, last bool, now time.Duration) error {
	if _, err := c.decoder.Write(fragment); err != nil || !last {
		return err
	}
	if err := c.decoder.Close(); err != nil {
		return err
	}
	if c.headersFor != nil && c.headersEndsCall {
		c.end(id, now, c.headersFor.response.outcome())
	}
	return nil
}

func (c *conn) onData(f *http2.DataFrame, now time.Duration) error {
	if s := c.streams[f.StreamID]; s != nil {
		s.response.body = append(s.response.body, f.Data()...)
		if len(s.response.body) > streamWindow {
			return errors.New("the server overran a stream's flow-control window")
		}
		if f.StreamEnded() {
			c.end(f.StreamID, now, s.response.outcome())
		}
	}
	if c.unacknowledged += f.Length; c.unacknowledged < connWindow/4 {
		return nil
	}
	increment := c.unacknowledged
	c.unacknowledged = 0
	return c.framer.WriteWindowUpdate(0, increment)
}

func (c *conn) onReset(f *http2.RSTStreamFrame, now time.Duration) {
	switch {
	case c.streams[f.StreamID] == nil:
	case f.ErrCode == http2.ErrCodeRefusedStream:
		c.owner.notBegun(c.release(f.StreamID))
	default:
		c.end(f.StreamID, now, outcome{errorKind: ErrReset, detail: f.ErrCode.String()})
	}
}

func (c *conn) onSettings(f *http2.SettingsFrame) error {
	if f.IsAck() {
		return nil
	}
	c.settled = true
	if n, ok := f.Value(http2.SettingMaxConcurrentStreams); ok {
		c.maxStreams = n
	}
	if n, ok := f.Value(http2.SettingInitialWindowSize); ok {
		c.peerStreamWindow = int(n)
	}
	if n, ok := f.Value(http2.SettingHeaderTableSize); ok {
		c.encoder.SetMaxDynamicTableSize(n)
		c.block.Reset()
	}
	return c.framer.WriteSettingsAck()
}
