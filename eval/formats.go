package eval

import (
	"cmp"

	"qeval/codecs"
	"qeval/internal/recipes"
)

// Format describes a codec.
type Format struct {
	Name string `json:"name"`
	// BitsPerWeight counts all overhead, in a matrix of 4096 by 4096.
	BitsPerWeight float64 `json:"bits_per_weight"`
	// Block must divide a row's length. Other rows go to Fallback, which is empty for a block of 1.
	Block    int    `json:"block"`
	Fallback string `json:"fallback,omitempty"`
	Family   string `json:"family"`
	Origin   string `json:"origin"`
	// UsesImportance says that calibration changes the bytes, and InGGUF that a GGUF file can hold them.
	UsesImportance bool `json:"uses_importance"`
	InGGUF         bool `json:"in_gguf"`
}

// Formats describes the codecs that some spellings and families name, or with none, all that are registered.
func Formats(names ...string) ([]Format, error) {
	if len(names) == 0 {
		names = []string{"all"}
	}
	var formats []Format
	for _, name := range names {
		members := codecs.Family(name)
		if members == nil {
			codec, err := codecs.Lookup(name)
			if err != nil {
				return nil, err
			}
			members = []codecs.Codec{codec}
		}
		for _, codec := range members {
			formats = append(formats, describeFormat(codec))
		}
	}
	return formats, nil
}

func describeFormat(codec codecs.Codec) Format {
	info := codec.Info()
	f := Format{
		Name: info.Name, BitsPerWeight: codecs.NominalBits(codec), Block: info.Block,
		Family: info.Family, Origin: info.Origin, UsesImportance: info.UsesImportance,
	}
	if _, f.InGGUF = codecs.GGMLType(codec); f.Block > 1 {
		f.Fallback = cmp.Or(info.Fallback, codecs.F16.Info().Name)
	}
	return f
}

// Presets names llama.cpp's mixtures of codecs, as a list of formats takes them.
func Presets() ([]string, error) { return recipes.Expand([]string{"presets"}) }
