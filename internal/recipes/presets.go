package recipes

import (
	"slices"

	"qeval/codecs"
	"qeval/internal/weights"
)

// A preset is one of llama.cpp's mixtures.
type preset struct {
	name string
	// fileType is its number in general.file_type.
	fileType uint32
	base     string
	// exceptions are tried in order, and base is for the tensors that none takes.
	exceptions []exception
}

// An exception gives a codec to the tensors of some roles, where all its conditions hold.
type exception struct {
	roles role
	codec string
	when  []condition
}

func use(roles role, codec string, when ...condition) []exception {
	return []exception{{roles, codec, when}}
}

func mix(name string, fileType uint32, base string, exceptions ...[]exception) *preset {
	return &preset{name, fileType, base, slices.Concat(exceptions...)}
}

// apply gives each quantizable tensor its codec, before any fallback. A nil preset gives none.
func (p *preset) apply(set *weights.Set, tied, hasImportance bool) (map[string]codecs.Codec, error) {
	if p == nil {
		return nil, nil
	}
	model, err := readTraits(set.Metadata, hasImportance)
	if err != nil {
		return nil, err
	}
	base, err := codecs.Lookup(p.base)
	if err != nil {
		return nil, err
	}
	chosen := map[string]codecs.Codec{}
	for name, s := range sitesOf(set.Tensors, tied, model, base.Info().Block) {
		if chosen[name], err = codecs.Lookup(p.codecAt(s)); err != nil {
			return nil, err
		}
	}
	return chosen, nil
}

// codecAt names the preset's codec for one tensor.
func (p *preset) codecAt(s site) string {
	for _, e := range p.exceptions {
		if e.roles&s.role != 0 && !slices.ContainsFunc(e.when, func(holds condition) bool { return !holds(s) }) {
			return e.codec
		}
	}
	return p.base
}

func headIn(codec string) []exception {
	return slices.Concat(use(head, "q8_0", falcon), use(head, "q8_0", raggedRows), use(head, codec))
}

var (
	// Keys and values are a small part of a model with eight experts, and so are cheap to keep well.
	cheapKV = use(key|value, "q8_0", eightExperts)
	usual   = slices.Concat(headIn("q6_k"), cheapKV)
	// cheapOutput is the same thought for the attention's output.
	cheapOutput = use(attentionOutput, "q5_k", eightExperts, not(falcon))
	// deepValues is for the 70B models, whose values many query heads share.
	deepValues = use(value, "q5_k", seventyB)
)

// twoBit is what the IQ1 and IQ2 presets share: a few tensors go up to the raised codec.
func twoBit(raised string) []exception {
	return slices.Concat(headIn("q5_k"),
		use(value, "q4_k", grouped), use(value, "q4_k", fourExpertsOrMore),
		use(key, "q4_k", eightExperts), use(attentionOutput, "q5_k", eightExperts),
		use(embedding|value, raised), use(down, raised, earliest))
}

// groupedValues raises the values to q4_k under grouped queries, or to q5_k in a 70B model.
var groupedValues = slices.Concat(use(value, "q5_k", grouped, seventyB), use(value, "q4_k", grouped))

var fourBitNonLinear = slices.Concat(usual, cheapOutput,
	use(value, "q5_k", grouped), use(down, "q5_k", firstPart(8), not(calibrated)))

// presets is in order of size.
var presets = []*preset{
	mix("q1_0", 40, "q1_0", usual),
	mix("iq1_s", 24, "iq1_s", twoBit("q2_k"), use(attentionOutput, "iq2_xxs")),
	mix("tq1_0", 36, "tq1_0", usual, use(embedding, "q4_k")),
	mix("iq1_m", 31, "iq1_m", twoBit("q2_k"), use(attentionOutput, "iq2_xxs")),
	mix("tq2_0", 37, "tq2_0", usual, use(embedding, "q4_k")),
	mix("iq2_xxs", 19, "iq2_xxs", twoBit("q2_k")),
	mix("iq2_xs", 20, "iq2_xs", twoBit("q2_k")),
	mix("iq2_s", 28, "iq2_xs", twoBit("iq3_s"), use(attentionOutput, "iq3_s")),
	mix("iq2_m", 29, "iq2_s", twoBit("iq3_s"), use(attentionOutput, "iq3_s")),
	mix("q2_k_s", 21, "q2_k", usual, groupedValues, use(down, "q4_k", firstPart(8))),
	mix("q2_k", 10, "q2_k", usual, cheapOutput, deepValues, groupedValues,
		use(value|down, "q3_k"), use(attentionOutput, "q3_k", not(falcon))),
	mix("iq3_xxs", 23, "iq3_xxs", headIn("q5_k"), cheapKV, cheapOutput, groupedValues,
		use(embedding, "iq3_s"), use(query|key, "iq2_s"), use(attentionOutput, "iq3_s", not(falcon)),
		use(value, "iq3_s", not(calibrated)),
		use(down, "q4_k", firstPart(8), not(calibrated)), use(down, "q3_k", not(calibrated))),
	mix("iq3_xs", 22, "iq3_s", usual, cheapOutput, groupedValues,
		use(query|key, "iq3_xxs"), use(gate|up, "iq3_xxs", middle)),
	mix("iq3_s", 26, "iq3_s", usual, cheapOutput, groupedValues),
	mix("q3_k_s", 11, "q3_k", usual, cheapOutput, deepValues),
	mix("iq3_m", 27, "iq3_s", usual, cheapOutput, deepValues,
		use(value, "q4_k"), use(attentionOutput, "q4_k", not(falcon)),
		use(down, "q4_k", firstPart(8)), use(down, "q4_k", favoured, eightExperts)),
	mix("q3_k_m", 12, "q3_k", usual, cheapOutput, deepValues,
		use(value, "q5_k", first(2)), use(value, "q4_k"), use(attentionOutput, "q4_k", not(falcon)),
		use(down, "q5_k", firstPart(16)), use(down, "q4_k", not(falcon)), use(down, "q4_k", favoured)),
	mix("q3_k_l", 13, "q3_k", usual, use(attentionOutput|down, "q4_k", falcon),
		use(value|down, "q5_k"), use(attentionOutput, "q5_k", not(eightExperts))),
	mix("iq4_xs", 30, "iq4_xs", fourBitNonLinear),
	mix("mxfp4_moe", 38, "q8_0", use(anyRole, "mxfp4", stacked)),
	mix("iq4_nl", 25, "iq4_nl", fourBitNonLinear),
	mix("q4_0", 2, "q4_0", usual, use(down, "q4_1", firstPart(8), calibrated)),
	mix("q4_k_s", 14, "q4_k", usual, cheapOutput, deepValues,
		use(value, "q5_k", first(4)), use(down, "q5_k", firstPart(8), not(falcon))),
	mix("q4_k_m", 15, "q4_k", usual, cheapOutput,
		use(down, "q6_k", falcon, firstPart(16)), use(down, "q5_k", falcon, favoured),
		use(value|down, "q6_k", favoured), deepValues),
	mix("q4_1", 3, "q4_1", usual),
	mix("q5_0", 8, "q5_0", usual, use(down, "q5_1", firstPart(8), calibrated)),
	mix("q5_k_s", 16, "q5_k", usual),
	mix("q5_k_m", 17, "q5_k", usual, use(value|down, "q6_k", favoured)),
	mix("q5_1", 9, "q5_1", usual),
	mix("q6_k", 18, "q6_k", usual),
	mix("q8_0", 7, "q8_0"),
	mix("f16", 1, "f16"),
	mix("bf16", 32, "bf16"),
	mix("f32", 0, "f32"),
}

var presetAliases = map[string]string{"q3_k": "q3_k_m", "q4_k": "q4_k_m", "q5_k": "q5_k_m"}

// findPreset returns the preset of a lower-case name, or nil.
func findPreset(name string) *preset {
	for _, p := range presets {
		if p.name == name || p.name == presetAliases[name] {
			return p
		}
	}
	return nil
}

func (p *preset) isFloat() bool { return slices.Contains([]string{"f16", "bf16", "f32"}, p.base) }
