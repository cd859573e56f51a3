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
