package eval

import (
	"os"
	"regexp"
	"strings"
)

// x86 has a model's name, and Arm the numbers of its maker and its design.
var cpuInfoLine = regexp.MustCompile(`(?m)^(?:model name|CPU implementer|CPU part)\s*: (.*)$`)

func cpuModel() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	first, _, _ := strings.Cut(string(info), "\n\n")
	var model []string
	for _, line := range cpuInfoLine.FindAllStringSubmatch(first, -1) {
		model = append(model, strings.TrimSpace(line[1]))
	}
	return strings.Join(model, " ")
}
