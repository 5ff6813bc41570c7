package eventlog

import (
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// A Tree is as much of a Merkle tree as is needed to add to it and to find its
// root. The zero value is the empty tree.
type Tree struct {
	Size uint64 `json:"size,string"`
	// Edge has the root of each whole subtree, largest first: one for each set bit of Size.
	Edge []tlog.Hash `json:"edge,omitempty"`
}

// Valid reports whether t's edge fits its size.
func (t Tree) Valid() bool { return t.Size < maxEvents && len(t.Edge) == bits.OnesCount64(t.Size) }

// Add adds a leaf. It returns the leaf, then the root of each subtree that it completes.
func (t *Tree) Add(leaf tlog.Hash) []tlog.Hash {
	completed, kept := []tlog.Hash{leaf}, len(t.Edge)
	for range bits.TrailingZeros64(^t.Size) {
		kept--
		leaf = tlog.NodeHash(t.Edge[kept], leaf)
		completed = append(completed, leaf)
	}
	t.Size, t.Edge = t.Size+1, append(t.Edge[:kept:kept], leaf)
	return completed
}

// Root returns the hash of the whole tree.
func (t Tree) Root() tlog.Hash {
	if len(t.Edge) == 0 {
		root, _ := tlog.TreeHash(0, nil) // it reads nothing
		return root
	}
	root := t.Edge[len(t.Edge)-1]
	for _, left := range slices.Backward(t.Edge[:len(t.Edge)-1]) {
		root = tlog.NodeHash(left, root)
	}
	return root
}

// edgeIndexes returns where tlog stores the edge of a tree of that size.
func edgeIndexes(size uint64) (indexes []int64) {
	for level := bits.Len64(size) - 1; level >= 0; level-- {
		if size>>level&1 == 1 {
			indexes = append(indexes, tlog.StoredHashIndex(level, int64(size>>level)-1))
		}
	}
	return indexes
}

func joinHashes(hashes []tlog.Hash) []byte {
	joined := make([]byte, 0, len(hashes)*tlog.HashSize)
	for _, h := range hashes {
		joined = append(joined, h[:]...)
	}
	return joined
}

func splitHashes(joined []byte) (hashes []tlog.Hash) {
	for ; len(joined) >= tlog.HashSize; joined = joined[tlog.HashSize:] {
		hashes = append(hashes, tlog.Hash(joined))
	}
	return hashes
}
