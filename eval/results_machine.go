package eval

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"qeval/kernels"
)

// Version is this build's version, as Go stamps it from the repository's tag or commit.
func Version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	return cmp.Or(info.Main.Version, "unknown")
}

// unknownCPU is the model of a CPU that does not name itself. No speed is compared on one.
const unknownCPU = "unknown " + runtime.GOARCH

func thisMachine() Machine {
	return Machine{CPU: cmp.Or(cpuModel(), unknownCPU), InstructionSet: string(kernels.Active())}
}
