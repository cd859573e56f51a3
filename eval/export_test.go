package eval_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qeval/eval"
)

func putFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// putArray writes a .npy file. Shape is as Python prints it.
func putArray[T float32 | uint8](t *testing.T, folder, name, shape string, values ...T) string {
	t.Helper()
	kind := map[int]string{1: "|u1", 4: "<f4"}[binary.Size(values[0])]
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': %s, }\n", kind, shape)
	data := append(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header))), header...)
	data, _ = binary.Append(data, binary.LittleEndian, values)
	return putFile(t, filepath.Join(folder, name+".npy"), string(data))
}

func smallNetwork(t *testing.T) string {
	folder := t.TempDir()
	putArray[float32](t, folder, "conv", "(1, 2, 2, 2)", 1, 2, 3, 4, 5, 6, 7, 8)
	putArray[float32](t, folder, "conv_bias", "(2,)", -0.1187344, 0)
	putArray[float32](t, folder, "Dense", "(3, 2)", 0.1, 0.2, 0.3, 0.4, 0.5, -0.6)
	return folder
}

func exportHeader(t *testing.T, path, format string) (string, []eval.ExportedArray) {
	t.Helper()
	output := filepath.Join(t.TempDir(), "out.h")
	arrays, err := eval.Export(t.Context(), eval.ExportConfig{Path: path, Format: format, Output: output})
	if err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(output)
	return string(text), arrays
}

const headerOpening = "#pragma once\n#include \"dl_lib_matrix3d.h\"\n"

func TestExportLaysOutHeadersAsEspressifDoes(t *testing.T) {
	const opening = headerOpening + "#include \"dl_lib_matrix3dq.h\"\n\n"
	define := func(item, matrix, name, items, fields string) string {
		return "const static " + item + " " + name + "_item_array[] = {\n\t" + items + "\n};\n\n" +
			"const static " + matrix + " " + name + " = {\n\t" + strings.ReplaceAll(fields, ", ", ",\n\t") +
			",\n\t.item = (" + item + " *)(&" + name + "_item_array[0])\n};\n\n"
	}
	const (
		dense = ".w = 3, .h = 2, .c = 1, .n = 1, .stride = 3"
		conv  = ".w = 2, .h = 1, .c = 2, .n = 2, .stride = 4"
		bias  = ".w = 1, .h = 1, .c = 2, .n = 1, .stride = 2"
	)
	for format, want := range map[string]string{
		"": opening +
			define("fptp_t", "dl_matrix3d_t", "Dense", "0.100000f, 0.300000f, 0.500000f, 0.200000f, 0.400000f, -0.600000f, ", dense) +
			define("fptp_t", "dl_matrix3d_t", "conv", "1.000000f, 3.000000f, 5.000000f, 7.000000f, 2.000000f, 4.000000f, 6.000000f, 8.000000f, \n\t", conv) +
			define("fptp_t", "dl_matrix3d_t", "conv_bias", "-0.118734f, 0.000000f, ", bias),
		"pow2:int16": opening +
			define("qtp_t", "dl_matrix3dq_t", "Dense", "3276, 9830, 16384, 6553, 13107, -19660, ", dense+", .exponent = -15") +
			define("qtp_t", "dl_matrix3dq_t", "conv", "2048, 6144, 10240, 14336, 4096, 8192, 12288, 16384, \n\t", conv+", .exponent = -11") +
			define("qtp_t", "dl_matrix3dq_t", "conv_bias", "-31125, 0, ", bias+", .exponent = -18"),
	} {
		if got, _ := exportHeader(t, smallNetwork(t), format); got != want {
			t.Errorf("format %q gives\n%s\nwant\n%s", format, got, want)
		}
	}
	got, _ := exportHeader(t, putArray[uint8](t, t.TempDir(), "2", "(3, 3)", 0, 1, 2, 3, 4, 5, 6, 7, 255), "")
	if want := headerOpening + "const static uc_t input_item_array[] = {\n\t0, 1, 2, 3, 4, 5, 6, 7, \n\t255, \n};\n\n"; got != want {
		t.Errorf("the image gives\n%s\nwant\n%s", got, want)
	}
}

func TestExportSaturatesUnderAGivenExponent(t *testing.T) {
	exponents := putFile(t, filepath.Join(t.TempDir(), "Exponents.json"), `{"conv": -13}`)
	got, arrays := exportHeader(t, smallNetwork(t), "pow2:exponents="+exponents)
	if conv := arrays[1]; conv.Saturated != 5 || *conv.Exponent != -13 || !strings.Contains(got, "8192, 24576, 32767, 32767, 16384, 32767, ") {
		t.Errorf("%+v in\n%s", conv, got)
	}
}

func TestExportRefusalsKeepTheOldFile(t *testing.T) {
	vectors := func(names ...string) string {
		folder := t.TempDir()
		for _, name := range names {
			putArray[float32](t, folder, name, "(1,)", 1)
		}
		return folder
	}
	output := putFile(t, filepath.Join(t.TempDir(), "out.h"), "old")
	for want, config := range map[string]eval.ExportConfig{
		`"a-b" and "a.b" would both define a_b`: {Path: vectors("a-b", "a.b")},
		"both define a_item_array":              {Path: vectors("a", "a_item_array")},
		"has the shape [1 1 1]":                 {Path: putArray[float32](t, t.TempDir(), "w", "(1, 1, 1)", 1)},
		"tensor w in f32: the weight at row 0":  {Path: putArray(t, t.TempDir(), "w", "(1,)", float32(math.NaN()))},
		`cannot hold the format "q4_k"`:         {Path: vectors("a"), Format: "q4_k"},
		"takes no format":                       {Path: putArray[uint8](t, t.TempDir(), "w", "(1,)", 1), Format: "pow2"},
		"as Keras has them":                     {Path: "../internal/model/testdata/gpt2"},
		`no tensor named "b"`:                   {Path: vectors("a"), Format: "pow2:exponents=" + putFile(t, filepath.Join(t.TempDir(), "e.json"), `{"b": 1}`)},
	} {
		config.Output = output
		_, err := eval.Export(t.Context(), config)
		if kept, _ := os.ReadFile(output); err == nil || !strings.Contains(err.Error(), want) || string(kept) != "old" {
			t.Errorf("got %v and the file %q, want %q", err, kept, want)
		}
	}
	input := putArray[float32](t, t.TempDir(), "w", "(1,)", 1)
	if _, err := eval.Export(t.Context(), eval.ExportConfig{Path: input, Output: input}); err == nil {
		t.Error("the input was overwritten")
	}
}

func TestExportedHeadersCompileAndHoldTheWeights(t *testing.T) {
	if _, err := exec.LookPath("gcc"); err != nil {
		t.Skip("needs gcc")
	}
	network, build := smallNetwork(t), t.TempDir()
	for _, awkward := range []string{"1st", "float", "qtp_t", "größe", "a;#error b"} {
		putArray[float32](t, network, awkward, "(1,)", 0.5)
	}
	putFile(t, filepath.Join(build, "dl_lib_matrix3d.h"), "#pragma once\ntypedef float fptp_t; typedef unsigned char uc_t;\n"+
		"typedef struct { int w, h, c, n, stride; fptp_t *item; } dl_matrix3d_t;\n")
	putFile(t, filepath.Join(build, "dl_lib_matrix3dq.h"), "typedef short qtp_t;\n"+
		"typedef struct { int w, h, c, n, stride, exponent; qtp_t *item; } dl_matrix3dq_t;\n")
	image, _ := exportHeader(t, putArray[uint8](t, t.TempDir(), "digit", "(1,)", 200), "")
	putFile(t, filepath.Join(build, "input.h"), image)
	const fixed = "(m.item[i] / (double)(1 << -m.exponent))"
	for format, value := range map[string]string{"": "m.item[i]", "pow2:int16": fixed, "pow2:int8": fixed} {
		header, _ := exportHeader(t, network, format)
		putFile(t, filepath.Join(build, "cnn.h"), header)
		source := putFile(t, filepath.Join(build, "main.c"), "#include <stdio.h>\n#include \"cnn.h\"\n#include \"input.h\"\n"+
			"#define AT(m, i) "+value+"\n"+
			`int main(void) { printf("%g %g %g %g %d", AT(conv, conv.stride), AT(_1st, 0), AT(float_, 0), AT(gr__e, 0), input_item_array[0]); }`)
		program := filepath.Join(build, "main.exe")
		if out, err := exec.Command("gcc", "-std=c99", "-pedantic", "-Werror", "-o", program, source).CombinedOutput(); err != nil {
			t.Fatalf("format %q: %v\n%s", format, err, out)
		}
		if out, err := exec.Command(program).Output(); string(out) != "2 0.5 0.5 0.5 200" {
			t.Errorf("format %q: the program prints %q, %v", format, out, err)
		}
	}
}
