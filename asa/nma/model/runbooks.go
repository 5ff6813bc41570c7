package model

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/asa/nma/toolbox"
	"github.com/tendril/tendril/internal/textfile"
)

const (
	maxRunbooks     = 1000
	maxRunbookBytes = 64 << 10
	maxRetrieved    = 3
)

// readRunbooks reads a folder afresh, so that an edit holds from the next task.
func readRunbooks(dir string) (books []toolbox.Source, err error) {
	if dir == "" {
		return nil, nil
	}
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch extension := strings.ToLower(filepath.Ext(name)); {
		case err != nil:
			return err
		case name != "." && strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		case entry.IsDir() || extension != ".md" && extension != ".txt":
			return nil
		case len(books) == maxRunbooks:
			return fmt.Errorf("there are more than %d", maxRunbooks)
		}
		text, err := textfile.ReadFile(filepath.Join(dir, name), maxRunbookBytes)
		sum := sha256.Sum256(text)
		books = append(books, toolbox.Source{Name: name, Version: hex.EncodeToString(sum[:6]), Text: string(text)})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("the runbooks in %s: %w", dir, err)
	}
	return books, nil
}

// retrieve returns the runbooks that match a query best, redacted. Each one's
// weight is its Okapi BM25 score.
func retrieve(dir, query string) ([]toolbox.Source, error) {
	books, err := readRunbooks(dir)
	if err != nil {
		return nil, err
	}
	wanted := slices.Compact(slices.Sorted(slices.Values(terms(query))))
	counts, lengths := make([]map[string]float64, len(books)), make([]float64, len(books))
	holders, total := map[string]float64{}, 0.0
	for i, book := range books {
		counts[i] = map[string]float64{}
		for _, term := range terms(strings.TrimSuffix(book.Name, filepath.Ext(book.Name)) + " " + book.Text) {
			lengths[i]++
			if _, ok := slices.BinarySearch(wanted, term); ok {
				if counts[i][term]++; counts[i][term] == 1 {
					holders[term]++
				}
			}
		}
		total += lengths[i]
	}
	const k1, b = 1.2, 0.75
	n := float64(len(books))
	for i := range books {
		for _, term := range wanted {
			if count := counts[i][term]; count > 0 {
				rarity := math.Log(1 + (n-holders[term]+0.5)/(holders[term]+0.5))
				books[i].Weight += rarity * count * (k1 + 1) / (count + k1*(1-b+b*lengths[i]*n/total))
			}
		}
	}
	books = slices.DeleteFunc(books, func(s toolbox.Source) bool { return s.Weight == 0 })
	slices.SortStableFunc(books, func(a, b toolbox.Source) int { return cmp.Compare(b.Weight, a.Weight) })
	books = books[:min(len(books), maxRetrieved)]
	for i := range books {
		books[i].Text = redact.Text(books[i].Text)
	}
	return books, nil
}

// terms returns the words of a text that may tell it from others. An address is one word.
func terms(text string) (words []string) {
	const common = " a an and are as at be but by for from i if in is it its no not of on or so that the then this to was what when with you "
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '.' && r != ':'
	}) {
		if word = strings.Trim(word, ".:"); word != "" && !strings.Contains(common, " "+word+" ") {
			words = append(words, word)
		}
	}
	return words
}
