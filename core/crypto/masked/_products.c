/* The matrix products that take most of a masked job's time: in words, in bits, and by bin.
 *
 * On x86-64 the first two are compiled for AVX-512, for AVX2 and for any CPU, and the best that this CPU has
 * is picked at run time.
 */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

enum { ROWS = 8, LINE = 64 };

/* out (lefts, width) += left (lefts, rows) times right (rows, width), wrapping around.
 * `right` is far larger than any cache, so it is read once: a vector from each of eight rows stays
 * in registers for all of `left`, while the eight rows below are fetched.
 * `wanted` is NULL, or has a flag for each `LINE` bytes of a row. Columns without it are left out.
 */
#define MATRIX_PRODUCT(name, word, vector_bytes, ADD, TIMES)                                       \
    INLINE void name(const word *restrict left, const word *restrict right, word *restrict out,    \
                     int64_t lefts, int64_t rows, int64_t width, const uint8_t *wanted)            \
    {                                                                                              \
        typedef word vector __attribute__((vector_size(vector_bytes), aligned(1), may_alias));     \
        const int64_t lanes = vector_bytes / sizeof(word);                                         \
        const vector all_lanes = ~(vector){0};                                                     \
        vector last_lanes = all_lanes; /* A row's last vector may overlap the one before it. */    \
        for (int lane = 0; lane < (lanes - width % lanes) % lanes; lane++) last_lanes[lane] = 0;   \
        int64_t row = 0;                                                                           \
        for (; row + ROWS <= rows && width >= lanes; row += ROWS) {                                \
            const word *block = right + row * width;                                               \
            const word *below = block + (row + 2 * ROWS <= rows ? ROWS * width : 0);               \
            for (int64_t start = 0; start < width; start += lanes) {                               \
                if (wanted && !wanted[start * sizeof(word) / LINE]) continue;                      \
                const int64_t j = start + lanes < width ? start : width - lanes;                   \
                const vector new_lanes = j == start ? all_lanes : last_lanes;                      \
                vector tile[ROWS];                                                                 \
                for (int k = 0; k < ROWS; k++) {                                                   \
                    tile[k] = new_lanes & *(const vector *)(block + k * width + j);                \
                    __builtin_prefetch(below + (wanted ? k * width + j : ROWS * j + k * lanes));   \
                }                                                                                  \
                for (int64_t i = 0; i < lefts; i++) {                                              \
                    const word *factors = left + i * rows + row;                                   \
                    vector sum = *(vector *)(out + i * width + j);                                 \
                    for (int k = 0; k < ROWS; k++) sum ADD TIMES(factors[k], tile[k]);             \
                    *(vector *)(out + i * width + j) = sum;                                        \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
        for (int64_t i = 0; i < lefts; i++)                                                        \
            for (int64_t k = row; k < rows; k++)                                                   \
                for (int64_t j = 0; j < width; j++)                                                \
                    out[i * width + j] ADD TIMES(left[i * rows + k], right[k * width + j]);        \
    }

#define TIMES_WORDS(factor, words) ((factor) * (words))
/* Modulo 2, `left` has a bit in each byte, and `right` and `out` have eight. */
#define TIMES_BITS(bit, bits) ((uint8_t)-(bit) & (bits))

#define PRODUCT(name, vector_bytes, target)                                                        \
    MATRIX_PRODUCT(name##1, uint8_t, vector_bytes, ^=, TIMES_BITS)                                 \
    MATRIX_PRODUCT(name##32, uint32_t, vector_bytes, +=, TIMES_WORDS)                              \
    MATRIX_PRODUCT(name##64, uint64_t, vector_bytes, +=, TIMES_WORDS)                              \
    target static void name(int size, const void *left, const void *right, void *out,              \
                            int64_t lefts, int64_t rows, int64_t width, const uint8_t *wanted)     \
    {                                                                                              \
        if (size == 1) name##1(left, right, out, lefts, rows, width, wanted);                      \
        else if (size == 4) name##32(left, right, out, lefts, rows, width, wanted);                \
        else name##64(left, right, out, lefts, rows, width, wanted);                               \
    }

PRODUCT(on_any_cpu, 16, )
#ifdef __x86_64__
PRODUCT(with_avx2, 32, __attribute__((target("avx2"))))
PRODUCT(with_avx512, 64, __attribute__((target("avx512f,avx512dq,avx512bw"))))

static int widest_vectors(void)
{
    if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) return 512;
    return __builtin_cpu_supports("avx2") ? 256 : 128;
}
#else
#define with_avx2 on_any_cpu
#define with_avx512 on_any_cpu
static int widest_vectors(void) { return 128; }
#endif

static int holds(const Py_buffer *buffer, int64_t rows, int64_t columns, int size)
{
    const int64_t items = buffer->len / size;
    return buffer->len % size == 0 && (uintptr_t)buffer->buf % size == 0 &&
           items % columns == 0 && items / columns == rows;
}

static PyObject *vector_bits(PyObject *module, PyObject *unused)
{
    return PyLong_FromLong(widest_vectors());
}

static PyObject *add_product(PyObject *module, PyObject *arguments)
{
    Py_buffer left, right, out, wanted = {0};
    long long lefts, rows, width;
    int size, vectors;
    if (!PyArg_ParseTuple(arguments, "y*y*w*LLLii|y*", &left, &right, &out, &lefts, &rows, &width,
                          &size, &vectors, &wanted))
        return NULL;
    const int valid = (size == 1 || size == 4 || size == 8) && rows > 0 && width > 0 &&
                      vectors <= widest_vectors() && holds(&left, lefts, rows, size) &&
                      holds(&right, rows, width, size) && holds(&out, lefts, width, size) &&
                      (!wanted.len || wanted.len == (width * size + LINE - 1) / LINE);
    Py_BEGIN_ALLOW_THREADS
    if (valid)
        (vectors == 512 ? with_avx512 : vectors == 256 ? with_avx2 : on_any_cpu)(
            size, left.buf, right.buf, out.buf, lefts, rows, width, wanted.len ? wanted.buf : NULL);
    Py_END_ALLOW_THREADS
    Py_buffer *buffers[] = {&left, &right, &out, &wanted};
    for (int i = 0; i < 4; i++) PyBuffer_Release(buffers[i]);
    if (!valid) return PyErr_Format(PyExc_ValueError, "the matrices do not fit, or the CPU does not");
    Py_RETURN_NONE;
}

/* out (count, lefts) += values (rows, lefts), each row at its bin. This is a product with one-hots. */
#define ADD_BY_BIN(word)                                                                           \
    for (int64_t row = 0; row < rows; row++) {                                                     \
        const word *restrict terms = (const word *)values.buf + row * lefts;                       \
        word *restrict sums = (word *)out.buf + bin_of[row] * lefts;                               \
        for (int64_t i = 0; i < lefts; i++) sums[i] += terms[i];                                   \
    }

static PyObject *add_by_bin(PyObject *module, PyObject *arguments)
{
    Py_buffer values, bins, out;
    long long count, lefts;
    if (!PyArg_ParseTuple(arguments, "y*y*w*LL", &values, &bins, &out, &count, &lefts)) return NULL;
    const uint16_t *bin_of = bins.buf;
    const int64_t rows = bins.len / 2;
    const int size = count > 0 && lefts > 0 ? out.len / count / lefts : 0;
    int valid = (size == 4 || size == 8) && holds(&out, count, lefts, size) &&
                holds(&values, rows, lefts, size) && holds(&bins, rows, 1, 2);
    uint16_t highest = 0;
    for (int64_t row = 0; valid && row < rows; row++)
        highest = bin_of[row] > highest ? bin_of[row] : highest;
    valid = valid && highest < count;
    if (valid && size == 4) ADD_BY_BIN(uint32_t)
    if (valid && size == 8) ADD_BY_BIN(uint64_t)
    Py_buffer *buffers[] = {&values, &bins, &out};
    for (int i = 0; i < 3; i++) PyBuffer_Release(buffers[i]);
    if (!valid) return PyErr_Format(PyExc_ValueError, "the bins do not fit the matrices");
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"add_by_bin", add_by_bin, METH_VARARGS, "Add the rows of a matrix to those of their bins."},
    {"vector_bits", vector_bits, METH_NOARGS, "The width of this CPU's vectors."},
    {"add_product", add_product, METH_VARARGS, "Add the product of two matrices to a third."},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_products", .m_methods = methods};

PyMODINIT_FUNC PyInit__products(void) { return PyModuleDef_Init(&definition); }
