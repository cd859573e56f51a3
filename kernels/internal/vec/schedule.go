package vec

import (
	"slices"
	"strings"
)

// Interleave emits body, which has no jumps and reads back no store but from Stack, and on amd64 reorders it so that results
// are made some cycles before their use. A core looks only so far ahead, and instructions that wait fill its queues.
// held is how many vectors from before the body stay alive, whether it uses them or not.
func (k *Kernel) Interleave(held int, body func()) {
	start := len(k.code)
	body()
	if k.NEON {
		return
	}
	earlier := map[*register]bool{}
	for _, in := range slices.Concat(k.prologue, k.code[:start]) {
		for _, r := range in.registers() {
			earlier[r] = true
		}
	}
	const (
		issueWidth, lookAhead = 4, 100
		spareGeneral          = 3
	)
	waiting := dependencies(k.code[start:], earlier)
	k.code = k.code[:start]
	limit := pressure{general: max(spareGeneral, peak(nil, waiting)[general]), vectors: 16 - held, masks: 7 - len(k.masks)}
	if k.Wide {
		// The rest of its 32 are better spent on constants.
		limit[vectors] += 6
	}
	var done []*node
	for cycle := 0; len(waiting) > 0; cycle++ {
		for i, issued := 0, 0; i < min(lookAhead, len(waiting)) && issued < issueWidth; i++ {
			n := waiting[i]
			if slices.ContainsFunc(n.after, func(p *node) bool { return p.ready == 0 || p.ready > cycle }) {
				continue
			}
			rest := slices.Delete(slices.Clone(waiting), i, i+1)
			if most := peak(append(done, n), rest); i > 0 && most.atLeast(limit) != limit {
				continue
			}
			n.ready = cycle + n.latency()
			k.code, done, waiting = append(k.code, n.instruction), append(done, n), rest
			i, issued = i-1, issued+1
		}
	}
}

type node struct {
	instruction
	after []*node
	// temporaries are its registers that live only in the body.
	temporaries []*span
	// ready is the cycle of its result, or 0 until it is placed.
	ready int
}

// A span is where a register is first and last used, in the order being tried.
type span struct {
	class       class
	first, last int
}

// dependencies relies on an instruction's last operand being the one that it writes.
func dependencies(code []instruction, earlier map[*register]bool) (nodes []*node) {
	// The nil register stands for the stack.
	writer, readers, spans := map[*register]*node{}, map[*register][]*node{}, map[*register]*span{}
	for _, in := range code {
		n, used := &node{instruction: in}, in.registers()
		for _, r := range used {
			if spans[r] == nil {
				spans[r] = &span{class: r.class}
			}
			if !earlier[r] {
				n.temporaries = append(n.temporaries, spans[r])
			}
		}
		var written *register
		if _, stores := in.operands[len(in.operands)-1].(Mem); !stores {
			written = used[len(used)-1]
			n.after = append(n.after, readers[written]...)
		}
		if m, ok := in.operands[0].(Mem); written == nil || ok && strings.HasSuffix(m.symbol, "(SP)") {
			used = append(used, nil)
		}
		for _, r := range used {
			if writer[r] != nil {
				n.after = append(n.after, writer[r])
			}
			readers[r] = append(readers[r], n)
		}
		writer[written], readers[written], nodes = n, nil, append(nodes, n)
	}
	return nodes
}

// pressure counts the registers of each class.
type pressure [3]int

func (p pressure) atLeast(q pressure) pressure {
	return pressure{max(p[0], q[0]), max(p[1], q[1]), max(p[2], q[2])}
}

// peak is the most temporaries alive at once, if rest follows done.
func peak(done, rest []*node) (most pressure) {
	order := slices.Concat(done, rest)
	for i, n := range order {
		for _, s := range n.temporaries {
			s.last, s.first = i, -1
		}
	}
	var alive pressure
	for i, n := range order {
		for _, s := range n.temporaries {
			if s.first < 0 {
				s.first = i
				alive[s.class]++
			} else if s.last == i && s.first < i {
				s.last = -1
				alive[s.class]--
			}
		}
		most = most.atLeast(alive)
	}
	return most
}

// latency is a cycle more than recent cores take, but for loads, which run ahead in queues of their own.
func (n *node) latency() int {
	for _, slow := range []string{"MADD", "MUL", "CVT", "PERM", "ADDPS", "SUBPS", "VPDP", "TESTM", "VPCMPU"} {
		if strings.Contains(n.format, slow) {
			return 5
		}
	}
	if _, loads := n.operands[0].(Mem); loads && strings.Count(n.format, "%") == 2 {
		return 1
	}
	return 2
}
