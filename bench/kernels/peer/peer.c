// Times ggml's to_float and vec_dot for ../main.go.
//
// A request is the line "TYPE OPERATION ROWS COLUMNS COPIES SECONDS BYTES", and then BYTES of matrix and a
// vector of floats; with no BYTES the last ones are used again. The matrix is stacked COPIES times.
// The answer is the line "WEIGHTS_A_SECOND LAST_OUTPUT".
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "ggml-cpu.h"
#include "ggml.h"

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    size_t capacity = strtoull(argv[1], NULL, 10), bytes;
    char *matrix = aligned_alloc(4096, capacity), *rounded = aligned_alloc(4096, capacity), operation[16];
    float *x = aligned_alloc(4096, capacity), *out = aligned_alloc(4096, capacity);
    long type, rows, columns, copies;
    double seconds;
    ggml_cpu_init();
    while (scanf("%ld %15s %ld %ld %ld %lf %zu%*c", &type, operation, &rows, &columns, &copies, &seconds, &bytes) == 7) {
        const struct ggml_type_traits_cpu *cpu = ggml_get_type_traits_cpu(type);
        ggml_to_float_t to_float = ggml_get_type_traits(type)->to_float;
        size_t row_bytes = ggml_row_size(type, columns);
        if (bytes > 0) {
            if (fread(matrix, bytes, 1, stdin) != 1 || fread(x, 4 * columns, 1, stdin) != 1) return 2;
            for (long copy = 1; copy < copies; copy++) memcpy(matrix + copy * bytes, matrix, bytes);
            ggml_get_type_traits_cpu(cpu->vec_dot_type)->from_float(x, rounded, columns);
        }
        rows *= copies;
        int dequantize = strcmp(operation, "dequantize") == 0;
        long passes = 0;
        double start = now(), elapsed;
        do {
            for (long row = 0; row < rows; row++) {
                if (dequantize) {
                    to_float(matrix + row * row_bytes, out, columns);
                } else {
                    cpu->vec_dot(columns, out + row, 0, matrix + row * row_bytes, 0, rounded, 0, 1);
                }
            }
            passes++;
        } while ((elapsed = now() - start) < seconds);
        printf("%g %.9g\n", passes * rows * columns / elapsed, out[dequantize ? columns - 1 : rows - 1]);
        fflush(stdout);
    }
    return 0;
}
