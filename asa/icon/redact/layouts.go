package redact

import (
	"slices"
	"strings"

	"github.com/tendril/tendril/internal/words"
)

// inPairs finds the secrets that one field names and its neighbour holds, as in
// Kubernetes' environments, gNMI's updates and property lists.
func inPairs(text string) (spans []span) {
	add := func(name, value span) {
		if holdsSecret(lastNode(text[name.start:name.end]), text[value.start:value.end]) {
			spans = append(spans, value)
		}
	}
	if strings.Contains(text, "</") {
		for _, m := range patterns().siblings.FindAllStringSubmatchIndex(text, -1) {
			add(span{m[2], m[3]}, span{m[4], m[5]})
		}
	}
	if !strings.Contains(text, "val") && !strings.Contains(text, "Val") {
		return spans
	}
	for _, m := range patterns().reversed.FindAllStringSubmatchIndex(text, -1) {
		add(span{m[4], m[5]}, span{m[2], m[3]})
	}
	for _, m := range patterns().pair.FindAllStringSubmatchIndex(text, -1) {
		add(span{m[2], m[3]}, assigned(text, m[4], m[1]))
	}
	return spans
}

func lastNode(path string) string { return path[strings.LastIndexAny(path, "/:")+1:] }

// ownerColumns say whose a secret is. A line with none of them is no table's head.
const ownerColumns = " user username login account client server host hostname device name ip address peer neighbor ssid "

// prose is what a message, but no column, says of a secret.
const prose = " a the no bad wrong invalid incorrect missing expired changed "

// A table is what a head line says of the rows under it.
type table struct {
	separator string
	width     int
	secrets   []column
}

type column struct {
	index int
	name  string
}

// inTables finds the secrets of columns, in CSV, Markdown and aligned text.
func inTables(text string) (spans []span) {
	if !strings.Contains(text, "\n") {
		return nil
	}
	var t table
	at := 0
	for line := range strings.Lines(text) {
		if strings.Trim(line, "-=+|: \t\r\n") == "" && strings.TrimSpace(line) != "" {
			at += len(line)
			continue // a rule between rows
		}
		if row := cells(line, t.separator); t.width > 0 && len(row) > max(t.secrets[0].index, 1) && len(row) <= t.width {
			for _, c := range t.secrets {
				if c.index < len(row) && holdsSecret(c.name, line[row[c.index].start:row[c.index].end]) {
					spans = append(spans, span{at + row[c.index].start, at + row[c.index].end})
				}
			}
		} else {
			t = readHead(line)
		}
		at += len(line)
	}
	return spans
}

func readHead(line string) table {
	const longest, longestName = 1024, 5 // in bytes, and in words
	if len(line) > longest || !suspect(line) {
		return table{}
	}
	separators := []string{",", ";", "|", "\t", "  "}
	if comment, ok := strings.CutPrefix(line, "#"); ok { // as in pppd's chap-secrets
		line, separators = comment, []string{",", " "}
	}
	for _, separator := range separators {
		t, owners := table{separator: separator}, 0
		for _, cell := range cells(line, separator) {
			name := strings.TrimPrefix(line[cell.start:cell.end], "\ufeff")
			if strings.Count(name, " ") >= longestName { // a clause of prose
				t.secrets = nil
				break
			}
			has := func(list string) bool {
				return slices.ContainsFunc(split(name), func(word string) bool { return words.Among(word, list) })
			}
			if h := hintOf(name); (h == secret || h == community) && !has(prose) {
				t.secrets = append(t.secrets, column{t.width, name})
			} else if has(ownerColumns) {
				owners++
			}
			t.width++
		}
		// Prose has such words too, so single spaces need more of them.
		if len(t.secrets) > 0 && (owners > 1 || owners == 1 && separator != " ") {
			return t
		}
	}
	return table{}
}

// cells returns the cells of a line, without the blanks and quotes around them.
func cells(line, separator string) (row []span) {
	if separator == "" {
		return nil
	}
	aligned := separator[0] == ' '
	start, quoted := 0, false
	for i := 0; i <= len(line); i++ {
		if i < len(line) {
			quoted = quoted != (line[i] == '"')
			if quoted || !strings.HasPrefix(line[i:], separator) && (!aligned || line[i] != '\t') {
				continue
			}
		}
		const padding = " \t\r\n\""
		rest := strings.TrimLeft(line[start:i], padding)
		if cell := strings.TrimRight(rest, padding); cell != "" || !aligned {
			row = append(row, span{i - len(rest), i - len(rest) + len(cell)})
		}
		start = i + 1
	}
	return row
}
