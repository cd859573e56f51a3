package eval

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"qeval/kernels"
)

// Version is qeval's, as Go stamps it from the repository's tag or commit.
// In a program that imports qeval, it is that of the dependency.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "qeval" {
				return cmp.Or(cmp.Or(module.Replace, module).Version, "unknown")
			}
		}
	}
	return "unknown"
}

// unknownCPU is the model of a CPU that does not name itself. No speed is compared on one.
const unknownCPU = "unknown " + runtime.GOARCH

func thisMachine() Machine {
	return Machine{CPU: cmp.Or(cpuModel(), unknownCPU), InstructionSet: string(kernels.Active())}
}
