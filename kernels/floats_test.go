package kernels

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// sameOnEveryPath demands the twin's bits of every path. Any NaN counts as any other.
func sameOnEveryPath(t *testing.T, compute func(random *rand.Rand) []float32) {
	t.Helper()
	defer Use(Use(Plain))
	want := compute(rand.New(rand.NewPCG(1, 2)))
	for _, path := range Paths()[1:] {
		Use(path)
		for i, got := range compute(rand.New(rand.NewPCG(1, 2))) {
			if math.Float32bits(got) != math.Float32bits(want[i]) && (got == got || want[i] == want[i]) {
				t.Fatalf("%s: value %d of %d is %g, and the twin's %g", path, i, len(want), got, want[i])
			}
		}
	}
}

// randomBytes returns n bytes at an odd address, with no spare capacity.
func randomBytes(random *rand.Rand, n int) []byte {
	data := make([]byte, n+1)[1:]
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}

func TestHalfFloatsMatchTheirTwins(t *testing.T) {
	for name, c := range map[string]struct {
		widen  func([]float32, []byte)
		narrow func([]byte, []float32)
	}{"f16": {F16ToF32, F32ToF16}, "bf16": {BF16ToF32, F32ToBF16}} {
		t.Run(name, func(t *testing.T) {
			const n = 1<<16 + 13
			every := make([]byte, 2*n+1)[1:]
			for i := range n {
				le.PutUint16(every[2*i:], uint16(i))
			}
			// Each value is nudged to a tie of either format, and to the ties' neighbours.
			for _, nudge := range []uint32{0, 0xfff, 0x1000, 0x1001, 0x7fff, 0x8000, 0x8001} {
				sameOnEveryPath(t, func(random *rand.Rand) []float32 {
					x, back := guarded(t, random, n, 1), guarded(t, random, n, 1)
					c.widen(x, every)
					for i := range x {
						x[i] = math.Float32frombits(math.Float32bits(x[i]) + nudge)
					}
					stored := bytes.Repeat([]byte{7}, 2*n+2)
					c.narrow(stored[1:], x)
					if stored[0] != 7 || stored[2*n+1] != 7 {
						t.Error("wrote outside the buffer")
					}
					c.widen(back, stored[1:])
					return slices.Concat(x, back)
				})
			}
		})
	}
}

func TestAllFiniteSeesEveryPosition(t *testing.T) {
	defer Use(Active())
	for _, path := range Paths() {
		Use(path)
		x := slices.Repeat([]float32{-math.MaxFloat32}, 21)
		for i := range x {
			for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
				x[i] = float32(bad)
				if AllFinite(x) || !AllFinite(x[:i]) {
					t.Fatalf("%s: %g at %d", path, bad, i)
				}
			}
			x[i] = 0
		}
	}
}

func TestRoundInt8(t *testing.T) {
	// 254/127 is 2, so odd values are ties. 1/127 is 0.007873535 as an f16.
	for _, c := range []struct {
		block   int
		x, want []float32
	}{
		{256, []float32{254, 1, 3, -5}, []float32{254, 0, 4, -4}},
		{32, []float32{1, 0}, []float32{127 * 0.00787353515625, 0}},
		{0, []float32{254, 1}, []float32{254, 1}},
		{32, []float32{1e-42, 0}, []float32{0, 0}},
	} {
		if RoundInt8(c.x, c.block); !slices.Equal(c.x, c.want) {
			t.Errorf("got %v, want %v", c.x, c.want)
		}
	}
	for _, block := range []int{32, 256} {
		sameOnEveryPath(t, func(random *rand.Rand) []float32 {
			x := guarded(t, random, 1037, 1000)
			x[300] = float32(math.NaN())
			RoundInt8(x, block)
			return x
		})
	}
}
