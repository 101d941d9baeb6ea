package source

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/bytesize"
)

type layer struct {
	number int
	digest v1.Hash // of what is stored, unless the archive is Docker's
	diffID v1.Hash // of the plain tar
	stored int64
	open   func(context.Context) (io.ReadCloser, error)
}

// Fetch reads every layer once, into the cache if it comes from a registry. It returns
// their lengths as plain tars, and fails as soon as those add up to more than limit.
func (i *Image) Fetch(ctx context.Context, limit bytesize.Size, progress func(done, total int64)) (lengths []int64, _ error) {
	var done, total int64
	for _, l := range i.layers {
		if total += l.stored; l.stored < 0 || l.stored > int64(limit) || total > int64(limit) {
			return nil, TooLarge(limit)
		}
	}
	i.cache.tidy()
	room := int64(limit)
	for _, l := range i.layers {
		var length int64
		err := i.cache.through(ctx, l, true, func(stored io.Reader) (err error) {
			meter := &Meter{Done: done, Total: total, Report: progress}
			length, err = l.copy(ctx, io.Discard, io.TeeReader(stored, meter), room)
			return err
		})
		if errors.Is(err, errNoRoom) {
			return nil, fmt.Errorf("layer %d: %w", l.number, TooLarge(limit))
		} else if err != nil {
			return nil, fmt.Errorf("layer %d: %w", l.number, explain(err))
		}
		lengths, room, done = append(lengths, length), room-length, done+l.stored
	}
	return lengths, nil
}

var errNoRoom = errors.New("it has grown")

// TooLarge is the error for an image that is past the limit.
func TooLarge(limit bytesize.Size) error {
	return advice.WithOption(errcode.Limit.Errorf("the image unpacks to more than the limit of %s", limit), "MaxSize")
}

// WriteLayers writes the plain tars that Fetch has measured, and verifies them again.
func (i *Image) WriteLayers(ctx context.Context, to io.Writer, lengths []int64) error {
	for n, l := range i.layers {
		err := i.cache.through(ctx, l, false, func(stored io.Reader) error {
			_, err := l.copy(ctx, to, stored, lengths[n])
			return err
		})
		if err != nil {
			return fmt.Errorf("layer %d: %w", l.number, explain(err))
		}
	}
	return nil
}

// copy decompresses at most room bytes.
func (l *layer) copy(ctx context.Context, to io.Writer, stored io.Reader, room int64) (int64, error) {
	storedSum, plainSum := sha256.New(), sha256.New()
	stored = io.TeeReader(io.LimitReader(stored, l.stored), storedSum)
	plain, err := decompress(stored)
	var length int64
	if err == nil {
		defer plain.Close()
		length, err = io.Copy(io.MultiWriter(untilDone{ctx}, plainSum, to), io.LimitReader(plain, room+1))
	}
	if length > room {
		return 0, errNoRoom
	}
	// If what is stored is not what it should be, that is the cause of any other trouble.
	if _, errRest := io.Copy(untilDone{ctx}, stored); errRest != nil {
		return 0, errRest
	}
	if l.digest != (v1.Hash{}) {
		err = cmp.Or(sameDigest("it", sumOf(storedSum), l.digest), err)
	}
	return length, cmp.Or(err, sameDigest("unpacked, it", sumOf(plainSum), l.diffID))
}

func sumOf(h hash.Hash) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", h.Sum(nil))}
}

// decompress goes by the contents, as Docker does: an archive of its own states no types.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 256<<10)
	switch compression(buffered) {
	case "gzip":
		return gzip.NewReader(buffered)
	case "zstd":
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

func compression(r *bufio.Reader) string {
	switch start, _ := r.Peek(4); {
	case len(start) < 4:
	case string(start[:3]) == "\x1f\x8b\x08":
		return "gzip"
	case string(start) == "\x28\xb5\x2f\xfd":
		return "zstd"
	}
	return ""
}

// untilDone discards what is written to it, and fails once its context has ended.
type untilDone struct{ context.Context }

func (u untilDone) Write(p []byte) (int, error) { return len(p), context.Cause(u) }
