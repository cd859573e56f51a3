package tokenizer

import (
	"fmt"
	"unicode/utf8"
)

type pair struct{ left, right int32 }

// A merge of lower rank is made first.
type merge struct {
	rank float32 // exact for every count up to maxMerges
	id   int32
}

const maxMerges = 1 << 24

// setMerges takes the merges in order of rank, each as its two tokens.
func (v *vocabulary) setMerges(merges [][2]string) error {
	if len(merges) > maxMerges {
		return fmt.Errorf("%d merges are more than the limit of %d", len(merges), maxMerges)
	}
	v.merges = make([]pair, len(merges))
	v.merged = make(map[pair]merge, len(merges))
	for rank, parts := range merges {
		left, hasLeft := v.ids[parts[0]]
		right, hasRight := v.ids[parts[1]]
		id, hasWhole := v.ids[parts[0]+parts[1]]
		if !hasLeft || !hasRight || !hasWhole {
			return fmt.Errorf("merge %d, of %q and %q, needs a token that the vocabulary lacks", rank, parts[0], parts[1])
		}
		v.merges[rank] = pair{left, right}
		v.merged[pair{left, right}] = merge{float32(rank), id}
	}
	return nil
}

// A symbol is a part of a word, in a linked list.
type symbol struct {
	id             int32 // none for a character that the vocabulary lacks
	start, end     int32 // empty once merged into the symbol before
	previous, next int32
}

// A candidate is a merge of the symbol at left with the next, valid while that still stops at end.
type candidate struct {
	merge
	left, end int32
}

func (c candidate) before(other candidate) bool {
	return c.rank < other.rank || c.rank == other.rank && c.left < other.left
}

// A merger encodes single words in O(n log n), and reuses its memory.
type merger struct {
	*vocabulary
	word    string
	symbols []symbol
	queue   candidateQueue
}

// appendWord appends a word's tokens, and counts the bytes that have none.
func (m *merger) appendWord(ids []int32, word string) (_ []int32, dropped int) {
	if m.byteLevel {
		word = spellBytes(word)
	}
	if m.ignoreMerges {
		if id, ok := m.ids[word]; ok {
			return append(ids, id), 0
		}
	}
	m.word = word
	dropped = m.splitCharacters()
	m.mergeAll()
	afterUnknown := false
	for _, s := range m.symbols {
		if s.start == s.end {
			continue
		}
		text, isUnknown := word[s.start:s.end], false
		switch {
		case s.id != none:
			ids = append(ids, s.id)
		case m.hasBytesOf(text):
			for i := range len(text) {
				ids = append(ids, m.ids[byteTokens[text[i]]])
			}
		default:
			isUnknown = true
			if !afterUnknown || !m.fuseUnknown {
				ids = append(ids, m.unknownID)
			}
		}
		afterUnknown = isUnknown
	}
	return ids, dropped
}

func (v *vocabulary) hasBytesOf(character string) bool {
	for i := range len(character) {
		if _, ok := v.ids[byteTokens[character[i]]]; !ok {
			return false
		}
	}
	return v.byteFallback
}

// splitCharacters makes a symbol of each character. One that nothing can stand for is dropped
// now, so that its neighbours may merge, as they do in Hugging Face's tokenizers.
func (m *merger) splitCharacters() (dropped int) {
	m.symbols = m.symbols[:0]
	for start, letter := range m.word {
		end := start + utf8.RuneLen(letter)
		id, ok := m.ids[m.word[start:end]]
		if !ok {
			id = none
		}
		switch n := int32(len(m.symbols)); {
		case ok || m.unknownID != none || m.hasBytesOf(m.word[start:end]):
			m.symbols = append(m.symbols, symbol{id, int32(start), int32(end), n - 1, n + 1})
		case m.byteLevel:
			dropped++
		default:
			dropped += end - start
		}
	}
	return dropped
}

func (m *merger) mergeAll() {
	count := int32(len(m.symbols))
	for left := range count {
		m.propose(left)
	}
	for len(m.queue) > 0 {
		best := m.queue.pop()
		left := &m.symbols[best.left]
		if left.start == left.end || left.next == count || m.symbols[left.next].end != best.end {
			continue
		}
		right := &m.symbols[left.next]
		left.id, left.end, left.next = best.id, right.end, right.next
		right.end = right.start
		if left.next < count {
			m.symbols[left.next].previous = best.left
		}
		m.propose(left.previous)
		m.propose(best.left)
	}
}

// propose queues the merge, if there is one, of a symbol with the next.
func (m *merger) propose(index int32) {
	if index < 0 || int(m.symbols[index].next) == len(m.symbols) {
		return
	}
	left := m.symbols[index]
	right := m.symbols[left.next]
	if m.scores == nil {
		if found, ok := m.merged[pair{left.id, right.id}]; ok {
			m.queue.push(candidate{found, index, right.end})
		}
	} else if id, ok := m.ids[m.word[left.start:right.end]]; ok {
		m.queue.push(candidate{merge{-m.scores[id], id}, index, right.end})
	}
}

// A candidateQueue is a binary heap; container/heap would allocate for each entry.
type candidateQueue []candidate

func (q *candidateQueue) push(c candidate) {
	heap := append(*q, c)
	at := len(heap) - 1
	for ; at > 0 && c.before(heap[(at-1)/2]); at = (at - 1) / 2 {
		heap[at] = heap[(at-1)/2]
	}
	heap[at] = c
	*q = heap
}

func (q *candidateQueue) pop() candidate {
	heap, size := *q, len(*q)-1
	best, moved, at := heap[0], heap[size], 0
	for child := 1; child < size; at, child = child, 2*child+1 {
		if child+1 < size && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(moved) {
			break
		}
		heap[at] = heap[child]
	}
	heap[at] = moved
	*q = heap[:size]
	return best
}
