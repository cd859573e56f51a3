package codecs_test

import (
	"testing"

	"qeval/codecs"
	"qeval/codecs/codectest"
)

func TestRegisteredCodecsConform(t *testing.T) {
	for _, c := range codecs.All() {
		t.Run(c.Info().Name, func(t *testing.T) { codectest.Run(t, c) })
	}
}

func TestVariantsConform(t *testing.T) {
	for _, spelling := range []string{
		"int1:asym", "int1:col", "int1:g32", "int1:b3:asym", "int2:full", "int3:col:asym", "int4:tensor:asym:f16", "int5:g7:asym",
		"int6:b16", "int7:g1", "int8:asym", "int8:g16:f32", "fp8_e5m2:g32", "fp8_e5m2:b3", "nf4:g16", "nf4:g2:double",
		"hqq1:g4", "hqq5:g12", "bitnet_planes:1", "bitnet_planes:7",
	} {
		t.Run(spelling, func(t *testing.T) { codectest.Run(t, codecNamed(t, spelling)) })
	}
}
