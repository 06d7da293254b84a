package exchange

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/semel/semel/internal/problem"
)

// DefaultBodyBudget is how much memory the bodies held at once may take.
const DefaultBodyBudget = 256 << 20

const (
	pieceSize = 16 << 10
	// earnedShare says how much of a declared length must arrive before all of it is set aside: a quarter.
	earnedShare = 4
)

var pieces = sync.Pool{New: func() any { return new([pieceSize]byte) }}

// BodyBudget bounds the memory of all the bodies that are held at once.
type BodyBudget struct {
	left atomic.Int64
}

// NewBodyBudget returns a budget of so many bytes, or of DefaultBodyBudget for 0.
func NewBodyBudget(bytes int64) *BodyBudget {
	if bytes == 0 {
		bytes = DefaultBodyBudget
	}
	budget := new(BodyBudget)
	budget.left.Store(bytes)
	return budget
}

// bodyMemory is one request's share of a budget.
type bodyMemory struct {
	budget *BodyBudget
	held   int64
}

func (m *bodyMemory) take(n int64) error {
	for {
		left := m.budget.left.Load()
		if n > 0 && n > left {
			return problem.New(problem.Overloaded, "The service is holding too many request bodies. Try again shortly.")
		}
		if m.budget.left.CompareAndSwap(left, left-n) {
			m.held += n
			return nil
		}
	}
}

// force accounts for memory that is in use already.
func (m *bodyMemory) force(n int64) { m.give(-n) }

func (m *bodyMemory) give(n int64) {
	if n != 0 {
		m.held -= n
		m.budget.left.Add(n)
	}
}

func (m *bodyMemory) allocate(n int64) ([]byte, error) {
	if err := m.take(n); err != nil {
		return nil, err
	}
	return make([]byte, n), nil
}

// gather reads a body into one slice of its exact size. Memory follows the bytes that have arrived,
// not the length that was declared, so that a silent client holds next to none.
func (m *bodyMemory) gather(body io.Reader, declared int64) ([]byte, error) {
	var filled []*[pieceSize]byte
	recycle := func() {
		for _, piece := range filled {
			pieces.Put(piece)
		}
		m.give(int64(len(filled)) * pieceSize)
		filled = nil
	}
	defer recycle()

	var size int64
	for ended := false; declared <= 0 || declared > max(pieceSize, size*earnedShare); {
		if err := m.take(pieceSize); err != nil {
			return nil, err
		}
		piece := pieces.Get().(*[pieceSize]byte)
		filled = append(filled, piece)
		n, err := io.ReadFull(body, piece[:])
		// A body's own failures are Problems, so these two can only mean its end.
		if ended = err == io.EOF || err == io.ErrUnexpectedEOF; err != nil && !ended { //nolint:errorlint // see above
			return nil, err
		}
		if size += int64(n); ended {
			declared = size
			break
		}
	}

	whole, err := m.allocate(declared)
	if err != nil {
		return nil, err
	}
	for i, piece := range filled {
		copy(whole[i*pieceSize:size], piece[:])
	}
	recycle()
	if _, err := io.ReadFull(body, whole[size:]); err != nil {
		return nil, err
	}
	// Trailers arrive with the end, which HTTP/2 reports apart from the last bytes.
	if _, err := io.Copy(io.Discard, body); err != nil {
		return nil, err
	}
	return whole, nil
}

func bodyRefusal(err error) *problem.Problem {
	if refusal, ok := errors.AsType[*problem.Problem](err); ok {
		return refusal
	}
	return cutShort()
}
