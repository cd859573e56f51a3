package runners

import (
	"sort"

	"qeval/codecs"
	"qeval/kernels"
)

// A budget is the memory that some spools share, and the first fault of their files.
type budget struct {
	room int64
	firstFault
}

// A spool holds tapes that end together: in memory while the budget lasts, and then in a file.
type spool struct {
	*budget
	spill
	held int64
}

func (s *spool) close() {
	s.room, s.held = s.room+s.held, 0
	s.spill.close()
}

// A tape is a matrix that grows by runs of rows. Its faults go to the budget.
type tape struct {
	*spool
	shape codecs.Shape
	runs  []tapeRun
}

type tapeRun struct {
	// first and end count values. If there are none here, they are in the file at offset.
	first, end int
	values     []float32
	offset     int64
}

func (s *spool) newTape(cols int) *tape { return &tape{spool: s, shape: codecs.Shape{Cols: cols}} }

// add takes the rows over.
func (t *tape) add(rows []float32) {
	run := tapeRun{first: t.shape.Len(), end: t.shape.Len() + len(rows), offset: t.size}
	if bytes := 4 * int64(len(rows)); bytes <= t.room {
		run.values, t.room, t.held = rows, t.room-bytes, t.held+bytes
	} else {
		_, err := t.Write(kernels.FloatBytes(rows))
		t.note(err)
	}
	t.runs, t.shape.Rows = append(t.runs, run), t.shape.Rows+len(rows)/t.shape.Cols
}

func (t *tape) Shape() codecs.Shape { return t.shape }

func (t *tape) ReadRows(dst []float32, firstRow int) {
	at := firstRow * t.shape.Cols
	for i := sort.Search(len(t.runs), func(i int) bool { return t.runs[i].end > at }); len(dst) > 0; i++ {
		run := t.runs[i]
		count := min(len(dst), run.end-at)
		if run.values != nil {
			copy(dst, run.values[at-run.first:])
		} else {
			t.note(t.read(kernels.FloatBytes(dst[:count]), run.offset+4*int64(at-run.first)))
		}
		dst, at = dst[count:], at+count
	}
}
