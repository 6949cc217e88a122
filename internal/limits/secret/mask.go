package secret

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"strings"
)

// Digest is the SHA-256 of a value.
type Digest [sha256.Size]byte

// RowPrefix starts a value that is written as its digest, in hex.
const RowPrefix = "sha256:"

// Row returns the digest as a table's row has it.
func (d Digest) Row() string { return RowPrefix + hex.EncodeToString(d[:]) }

// ParseRow reads what [Digest.Row] writes, in either letter case.
func ParseRow(text string) (d Digest, ok bool) {
	if len(text) != len(RowPrefix)+hex.EncodedLen(len(d)) || !strings.EqualFold(text[:len(RowPrefix)], RowPrefix) {
		return d, false
	}
	_, err := hex.Decode(d[:], []byte(text[len(RowPrefix):]))
	return d, err == nil
}

// Sum returns the digest of a value, or of the one that a stand-in is for.
func Sum(value string) Digest {
	if m, ok := StoodFor(value); ok {
		return m.Digest
	}
	return sha256.Sum256([]byte(value))
}

// Masked is what may be known of a secret.
type Masked struct {
	Tail    string // its last characters, if it is long enough to spare them
	Digest  Digest
	Locator string // bytes that lead to its counters where the digest does not; see package limits
}

const (
	tailLength  = 4
	leastToShow = 4 * tailLength
)

var (
	encoding   = base64.RawURLEncoding
	plainTail  = regexp.MustCompile(`^[\w-]*$`)
	maskedForm = regexp.MustCompile(`^\.\.\.([\w-]{4})?:([\w-]{43})(?:\.([\w-]+))?$`)
)

// Mask returns what may be shown of a value, or of the one that a stand-in is for.
func Mask(value string) Masked {
	if m, ok := StoodFor(value); ok {
		return m
	}
	m := Masked{Digest: Sum(value)}
	if unpadded := strings.TrimRight(value, "="); len(unpadded) >= leastToShow {
		if tail := unpadded[len(unpadded)-tailLength:]; plainTail.MatchString(tail) {
			m.Tail = strings.Clone(tail)
		}
	}
	return m
}

// String gives "...TAIL:DIGEST", and ".LOCATOR" if there is one. It needs no quotes in a descriptor or a shell.
func (m Masked) String() string {
	text := "..." + m.Tail + ":" + encoding.EncodeToString(m.Digest[:])
	if m.Locator != "" {
		text += "." + encoding.EncodeToString([]byte(m.Locator))
	}
	return text
}

// Is reports whether m is the mask of a value. The tail saves hashing nearly all others.
func (m Masked) Is(value string) bool {
	return strings.HasSuffix(strings.TrimRight(value, "="), m.Tail) && Sum(value) == m.Digest
}

// Short is enough to tell secrets apart, but not to stand in for one.
func (m Masked) Short() string { return "..." + m.Tail + ":" + encoding.EncodeToString(m.Digest[:6]) }

// Parse reads what [Masked.String] or [Digest.Row] writes. It is for an operator's text, and never for a client's.
func Parse(text string) (m Masked, ok bool) {
	if digest, ok := ParseRow(text); ok {
		return Masked{Digest: digest}, true
	}
	if !strings.HasPrefix(text, "...") {
		return m, false
	}
	parts := maskedForm.FindStringSubmatch(text)
	if parts == nil {
		return m, false
	}
	digest, _ := encoding.DecodeString(parts[2]) // The pattern has checked it.
	locator, err := encoding.DecodeString(parts[3])
	return Masked{Tail: parts[1], Digest: Digest(digest), Locator: string(locator)}, err == nil
}

// standInMark never leaves the process, so no client can send a stand-in, and so pass for another whose digest it knows.
var standInMark = "\x00" + rand.Text()

// StandIn returns a value that [Sum] and [Mask] take for the secret itself. Show it only through Mask or [Shown].
func (m Masked) StandIn() string { return standInMark + m.String() }

// IsStandIn is cheap enough for every call's values.
func IsStandIn(value string) bool { return strings.HasPrefix(value, standInMark) }

// StoodFor returns what a stand-in was made from. Any other value gives false.
func StoodFor(value string) (Masked, bool) {
	text, ok := strings.CutPrefix(value, standInMark)
	if !ok {
		return Masked{}, false
	}
	return Parse(text)
}

// Shown returns a value as it is, and a stand-in in its masked form.
func Shown(value string) string { return strings.TrimPrefix(value, standInMark) }
