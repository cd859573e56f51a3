package codecs

// ggmlIDs gives each codec that a GGUF file can hold its tensor type there.
var ggmlIDs = map[string]uint32{
	"f32": 0, "f16": 1, "bf16": 30,
	"q4_0": 2, "q4_1": 3, "q5_0": 6, "q5_1": 7, "q8_0": 8, "q1_0": 41, "q2_0": 42,
	"q2_k": 10, "q3_k": 11, "q4_k": 12, "q5_k": 13, "q6_k": 14,
	"iq1_s": 19, "iq1_m": 29, "iq2_xxs": 16, "iq2_xs": 17, "iq2_s": 22,
	"iq3_xxs": 18, "iq3_s": 21, "iq4_nl": 20, "iq4_xs": 23,
	"tq1_0": 34, "tq2_0": 35, "i2_s": 36, "mxfp4": 39, "nvfp4": 40,
}

// GGMLType returns the tensor type of c in a GGUF file, if it has one.
func GGMLType(c Codec) (id uint32, ok bool) {
	id, ok = ggmlIDs[c.Info().Name]
	return id, ok
}

// FromGGML returns the codec of a GGUF file's tensor type, if there is one.
func FromGGML(id uint32) (Codec, bool) {
	for name, known := range ggmlIDs {
		if known == id {
			c, err := Lookup(name)
			return c, err == nil
		}
	}
	return nil, false
}
