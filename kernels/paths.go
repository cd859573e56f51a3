// Package kernels holds the SIMD loops, each beside the plain Go twin that specifies it.
package kernels

import (
	"golang.org/x/sys/cpu"

	"qeval/kernels/internal/asm"
)

// Path is an instruction set that the kernels can run on.
type Path string

// The paths. AVX512 includes VNNI, and NEONDot is NEON with the dot-product instructions.
const (
	Plain   Path = "go"
	AVX2    Path = "avx2"
	AVX512  Path = "avx512"
	NEON    Path = "neon"
	NEONDot Path = "neon-dot"
)

var (
	active Path
	// simd is false on the plain path.
	simd bool
	// lanes is the number of float32 values in the active path's vectors; 1 on the plain path.
	// AVX-512 counts as AVX2, whose code it runs where its own vectors do not fit.
	lanes int
)

// wideLanes is the number of float32 values in a vector of AVX-512.
const wideLanes = 16

func init() { Use(Fastest()) }

// Paths lists what this machine and build can run, from Plain to the fastest.
func Paths() []Path {
	avx2 := asm.Built && cpu.X86.HasAVX2 && cpu.X86.HasFMA && cpu.X86.HasBMI2
	switch {
	case avx2 && cpu.X86.HasAVX512F && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL && cpu.X86.HasAVX512VNNI:
		return []Path{Plain, AVX2, AVX512}
	case avx2:
		return []Path{Plain, AVX2}
	case asm.Built && cpu.ARM64.HasASIMDDP:
		return []Path{Plain, NEON, NEONDot}
	case asm.Built && cpu.ARM64.HasASIMD:
		return []Path{Plain, NEON}
	}
	return []Path{Plain}
}

// Fastest is the last of Paths.
func Fastest() Path {
	paths := Paths()
	return paths[len(paths)-1]
}

// Active returns the path in use: the fastest, unless Use chose another.
func Active() Path { return active }

// Use switches every kernel to one of Paths, and returns the path that was in use.
// It is for tests and benchmarks: no kernel may be running, and packed operands do not carry over.
func Use(path Path) (previous Path) {
	previous, active = active, path
	simd, asm.Extended = path != Plain, path == NEONDot || path == AVX512
	lanes = map[Path]int{Plain: 1, AVX2: 8, AVX512: 8, NEON: 4, NEONDot: 4}[path]
	return previous
}

// inVectors returns how many of n values the assembly takes, which leaves the rest to Go.
func inVectors(n int) int {
	if !simd {
		return 0
	}
	return n &^ (lanes - 1)
}

// inSums is inVectors for a sum, which is kept in sixteen lanes so that AVX2 and AVX-512 give the same bits.
func inSums(n int) int { return inVectors(n &^ 15) }

func onX86() bool { return active == AVX2 || active == AVX512 }
