//go:build !linux && !darwin

package eval

import "os"

// Windows names the CPU in the environment.
func cpuModel() string { return os.Getenv("PROCESSOR_IDENTIFIER") }
