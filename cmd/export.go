package cmd

import (
	"github.com/spf13/cobra"

	"qeval/eval"
	"qeval/reports"
)

func init() { commands = append(commands, newExport) }

func newExport() *cobra.Command {
	var config eval.ExportConfig
	cmd := &cobra.Command{
		Use:   "export PATH --output FILE.h",
		Short: "Write NumPy arrays as a C header for ESP32",
		Long: `Write NumPy arrays as a C header for Espressif's esp-face.

PATH is a folder of .npy files, or one .npy or .npz file, with kernels laid out
as Keras has them. A lone array of uint8 becomes the header of an input image.`,
		Example: `  qeval export weights --output cnn.h
  qeval export weights --format pow2:int16 --output cnn.h
  qeval export weights --format pow2:int16:round:exponents=exponents.json \
    --output cnn.h
  qeval export digit.npy --output input.h`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config.Path = args[0]
			arrays, err := eval.Export(cmd.Context(), config)
			if err != nil {
				return err
			}
			return reports.Export(cmd.OutOrStdout(), config.Output, arrays)
		},
	}
	cmd.Flags().StringVar(&config.Format, "format", "", "fixed-point `format`: pow2:int16 or pow2:int8, with any options (default: floats)")
	requireOutput(cmd, &config.Output)
	return cmd
}
