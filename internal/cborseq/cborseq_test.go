package cborseq_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/fxamacker/cbor/v2"

	"github.com/tendril/tendril/internal/cborseq"
)

func TestReaderSplitsItemsHoweverTheyArrive(t *testing.T) {
	var items [][]byte
	for _, v := range []any{0, "", strings.Repeat("x", 300), []any{1, map[string]any{"a": []int{}}}, make([]byte, 200_000), 2.5, nil} {
		item, _ := cbor.Marshal(v)
		items = append(items, item)
	}
	stream := bytes.Join(items, nil)
	for name, from := range map[string]io.Reader{
		"joined":        bytes.NewReader(stream),
		"byte by byte":  iotest.OneByteReader(bytes.NewReader(stream)),
		"EOF with data": iotest.DataErrReader(bytes.NewReader(stream)),
	} {
		r := cborseq.NewReader(from)
		for i, want := range items {
			if got, err := r.Next(200_005); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("%s: item %d is %.20x, %v", name, i, got, err)
			}
			r.Release()
		}
		if _, err := r.Next(1); !errors.Is(err, io.EOF) {
			t.Errorf("%s: ended with %v", name, err)
		}
	}
}

func TestReaderRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		stream string
		want   error
	}{
		"claims too much":     {"\x5b\xff\xff\xff\xff\xff\xff\xff\xff", cborseq.ErrTooLarge},
		"one byte over":       {"\x58\x63" + strings.Repeat("x", 99), cborseq.ErrTooLarge},
		"never ends":          {"\x9f" + strings.Repeat("\x00", 200), cborseq.ErrTooLarge},
		"too deep":            {strings.Repeat("\x81", 65) + "\x00", cborseq.ErrTooDeep},
		"stray break":         {"\xff", cborseq.ErrMalformed},
		"key without a value": {"\xbf\x00\xff", cborseq.ErrMalformed},
		"cut short":           {"\x82\x00", io.ErrUnexpectedEOF},
	} {
		if _, err := cborseq.NewReader(strings.NewReader(c.stream)).Next(100); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestClaimedLengthTakesNoMemory(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := cborseq.NewReader(strings.NewReader("\x5a\x03\x00\x00\x00abc")).Next(64 << 20)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, io.ErrUnexpectedEOF) || used > 1<<20 {
		t.Errorf("took %d bytes, and gave %v", used, err)
	}
}

// FuzzIsItem holds the scanner to another implementation.
func FuzzIsItem(f *testing.F) {
	for _, seed := range []string{"\x00", "\x9f\x01\xbf\x61a\xf6\xff\xff", "\x7f\x61a\xff", "\xd8\x18\x41\x00", "\xf8\x20", "\xfb\x40\x04\x00\x00\x00\x00\x00\x00"} {
		f.Add([]byte(seed))
	}
	other, err := cbor.DecOptions{MaxNestedLevels: 1000, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode()
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		n, err := cborseq.Len(b)
		if errors.Is(err, cborseq.ErrTooDeep) {
			return
		}
		if verdict := other.Wellformed(b); cborseq.IsItem(b) != (verdict == nil) {
			t.Errorf("%x: got %d, %v; the other says %v", b, n, err, verdict)
		}
		if item, _ := cborseq.NewReader(iotest.OneByteReader(bytes.NewReader(b))).Next(len(b)); len(item) != n {
			t.Errorf("%x: %d bytes whole, %d byte by byte", b, n, len(item))
		}
	})
}
