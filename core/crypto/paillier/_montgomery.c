/* Chains of Montgomery multiplications, eight at a time, with AVX-512 IFMA.
 *
 * A number is an array of 52-bit limbs, lowest first. With R = 2^(52 * limbs) above four times the
 * modulus, a product of numbers below twice the modulus stays below it, so no step subtracts.
 * Which operands are read depends on the caller's secrets: this is not constant-time code.
 */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <immintrin.h>
#include <stdint.h>

#define IFMA __attribute__((target("avx512f,avx512ifma")))
#define UNROLLED _Pragma("GCC unroll 8")

enum { LANES = 8, BLOCK = 8, LIMB_BITS = 52, MAX_LIMBS = 320, SQUARE = -1 };

/* The same limb of eight numbers. */
typedef union {
    __m512i all;
    uint64_t lane[LANES];
} Limb;

typedef struct {
    /* The modulus and the operand have a block of zeros at each end, which spares edge cases. */
    Limb modulus[BLOCK + MAX_LIMBS + BLOCK], operand[BLOCK + MAX_LIMBS + BLOCK];
    Limb product[MAX_LIMBS], quotient[MAX_LIMBS];
    Limb inverse; /* -1 / modulus, modulo 2^52 */
    int limbs;
} Registers;

/* Add x[i] * y[column + j - i], for i in [from, to), to each column j of a block. */
IFMA static inline __attribute__((always_inline)) void
accumulate(__m512i *low, __m512i *high, const Limb *x, const Limb *y, int column, int from, int to)
{
    for (int i = from; i < to; i++) {
        UNROLLED for (int j = 0; j < BLOCK; j++) {
            low[j] = _mm512_madd52lo_epu64(low[j], x[i].all, y[column + j - i].all);
            high[j] = _mm512_madd52hi_epu64(high[j], x[i].all, y[column + j - i].all);
        }
    }
}

/* product = product * operand / R, column by column. A column sums under 2^10 terms of 52 bits. */
IFMA static void multiply(Registers *r)
{
    const Limb *modulus = r->modulus + BLOCK, *operand = r->operand + BLOCK;
    const __m512i zero = _mm512_setzero_si512();
    const __m512i mask = _mm512_set1_epi64((1LL << LIMB_BITS) - 1);
    const int limbs = r->limbs;
    __m512i carry = zero;
    for (int column = 0; column < 2 * limbs; column += BLOCK) {
        const int reducing = column < limbs, from = reducing ? 0 : column - limbs + 1;
        __m512i low[BLOCK], high[BLOCK];
        UNROLLED for (int j = 0; j < BLOCK; j++) low[j] = high[j] = zero;
        accumulate(low, high, r->product, operand, column, from, reducing ? column + BLOCK : limbs);
        accumulate(low, high, r->quotient, modulus, column, from, reducing ? column : limbs);
        UNROLLED for (int j = 0; j < BLOCK; j++) {
            low[j] = _mm512_add_epi64(low[j], carry);
            if (reducing) { /* Add the multiple of the modulus that clears this column. */
                __m512i digit = _mm512_madd52lo_epu64(zero, low[j], r->inverse.all);
                r->quotient[column + j].all = digit;
                UNROLLED for (int k = j; k < BLOCK; k++) {
                    low[k] = _mm512_madd52lo_epu64(low[k], digit, modulus[k - j].all);
                    high[k] = _mm512_madd52hi_epu64(high[k], digit, modulus[k - j].all);
                }
            } else { /* No later column reads this limb of the old product. */
                r->product[column + j - limbs].all = _mm512_and_si512(low[j], mask);
            }
            carry = _mm512_add_epi64(_mm512_srli_epi64(low[j], LIMB_BITS), high[j]);
        }
    }
}

static void fill_lane(Limb *target, int lane, const uint64_t *number, int limbs)
{
    for (int i = 0; i < limbs; i++) target[i].lane[lane] = number[i];
}

/* Each lane works through a chain, and takes the next one as soon as it is done. */
IFMA static void run(const uint64_t *modulus, uint64_t inverse, int limbs, const uint64_t *values,
                     const int64_t *steps, const int64_t *bounds, int64_t chains, uint64_t *out)
{
    Registers r = {.limbs = limbs};
    int64_t chain[LANES], step[LANES], next = 0;
    for (int lane = 0; lane < LANES; lane++) {
        fill_lane(r.modulus + BLOCK, lane, modulus, limbs);
        r.inverse.lane[lane] = inverse;
        chain[lane] = -1;
    }
    for (;;) {
        int busy = 0;
        for (int lane = 0; lane < LANES; lane++) {
            while (chain[lane] < 0 ? next < chains : step[lane] == bounds[chain[lane] + 1]) {
                if (chain[lane] < 0) {
                    chain[lane] = next++;
                    step[lane] = bounds[chain[lane]];
                    fill_lane(r.product, lane, values + steps[step[lane]++] * limbs, limbs);
                } else {
                    for (int i = 0; i < limbs; i++)
                        out[chain[lane] * limbs + i] = r.product[i].lane[lane];
                    chain[lane] = -1;
                }
            }
            if (chain[lane] < 0) continue;
            busy = 1;
            const int64_t factor = steps[step[lane]++];
            if (factor == SQUARE) {
                for (int i = 0; i < limbs; i++)
                    r.operand[BLOCK + i].lane[lane] = r.product[i].lane[lane];
            } else {
                fill_lane(r.operand + BLOCK, lane, values + factor * limbs, limbs);
            }
            if (step[lane] < bounds[chains] && steps[step[lane]] != SQUARE)
                for (int i = 0; i < limbs; i += 8)
                    __builtin_prefetch(values + steps[step[lane]] * limbs + i, 0, 2);
        }
        if (!busy) return;
        multiply(&r);
    }
}

static int is_supported(void)
{
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512ifma");
}

static int is_in_range(const int64_t *steps, int64_t step_count, const int64_t *bounds,
                       int64_t chains, int64_t value_count)
{
    if (bounds[0] < 0 || bounds[chains] > step_count) return 0;
    for (int64_t chain = 0; chain < chains; chain++)
        if (bounds[chain] >= bounds[chain + 1]) return 0;
    for (int64_t chain = 0; chain < chains; chain++)
        for (int64_t at = bounds[chain]; at < bounds[chain + 1]; at++)
            if (steps[at] >= value_count || steps[at] < (at == bounds[chain] ? 0 : SQUARE))
                return 0;
    return 1;
}

static PyObject *supported(PyObject *module, PyObject *unused)
{
    return PyBool_FromLong(is_supported());
}

static PyObject *run_chains(PyObject *module, PyObject *arguments)
{
    Py_buffer modulus, values, steps, bounds, out;
    unsigned long long inverse;
    if (!PyArg_ParseTuple(arguments, "y*Ky*y*y*w*", &modulus, &inverse, &values, &steps, &bounds,
                          &out))
        return NULL;
    const int64_t limbs = modulus.len / 8, chains = bounds.len / 8 - 1;
    int valid = is_supported() && limbs > 0 && limbs <= MAX_LIMBS && limbs % BLOCK == 0 &&
                chains >= 0 && out.len == chains * limbs * 8;
    Py_BEGIN_ALLOW_THREADS
    valid = valid && is_in_range(steps.buf, steps.len / 8, bounds.buf, chains,
                                 values.len / 8 / limbs);
    if (valid) run(modulus.buf, inverse, limbs, values.buf, steps.buf, bounds.buf, chains, out.buf);
    Py_END_ALLOW_THREADS
    Py_buffer *buffers[] = {&modulus, &values, &steps, &bounds, &out};
    for (int i = 0; i < 5; i++) PyBuffer_Release(buffers[i]);
    if (!valid) return PyErr_Format(PyExc_ValueError, "the chains do not fit the values or the CPU");
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"supported", supported, METH_NOARGS, "Whether this CPU has the instructions."},
    {"run_chains", run_chains, METH_VARARGS, "Write each chain's product to the last argument."},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_montgomery", .m_methods = methods};

PyMODINIT_FUNC PyInit__montgomery(void) { return PyModuleDef_Init(&definition); }
