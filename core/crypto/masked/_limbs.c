/* Element-wise arithmetic on integers of several 64-bit limbs, lowest first, which wraps around.
 *
 * The two operands have any strides, and broadcast as numpy's do. `out` is contiguous, and overlaps
 * neither. No branch depends on a value.
 */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

typedef uint64_t limb __attribute__((aligned(1), may_alias)); /* Received bytes lie anywhere. */
typedef unsigned __int128 two_limbs;
typedef enum { ADD, SUBTRACT, MULTIPLY, KEEP } Operation;

/* For KEEP, `right` is one byte, and the result is `left` if that is 1, and 0 if it is 0. */
INLINE void element(Operation operation, int limbs, const limb *restrict left,
                    const void *restrict operand, limb *restrict out)
{
    const limb *right = operand;
    two_limbs carry = operation == SUBTRACT; /* left − right is left + ~right + 1. */
    for (int i = 0; i < limbs; i++, carry >>= 64)
        if (operation == ADD) out[i] = carry += (two_limbs)left[i] + right[i];
        else if (operation == SUBTRACT) out[i] = carry += (two_limbs)left[i] + ~right[i];
        else if (operation == MULTIPLY) out[i] = carry += (two_limbs)left[i] * right[0];
        else out[i] = left[i] & -(uint64_t)*(const uint8_t *)operand;
    for (int j = 1; operation == MULTIPLY && j < limbs; j++) {
        carry = 0;
        for (int i = 0; i + j < limbs; i++, carry >>= 64)
            out[i + j] = carry += (two_limbs)left[i] * right[j] + out[i + j];
    }
}

/* An operand's stride along each of out's axes, or false if it does not broadcast to them. */
static int strides_within(const Py_buffer *operand, const Py_buffer *out, Py_ssize_t *strides)
{
    const int lacking = out->ndim - operand->ndim;
    for (int axis = 0; axis < out->ndim && lacking >= 0; axis++) {
        const Py_ssize_t length = axis < lacking ? 1 : operand->shape[axis - lacking];
        if (length != 1 && length != out->shape[axis]) return 0;
        strides[axis] = length == 1 ? 0 : operand->strides[axis - lacking];
    }
    return lacking >= 0;
}

INLINE void each_element(Operation operation, int limbs, const char *left, const Py_ssize_t *lefts,
                         const char *right, const Py_ssize_t *rights, const Py_buffer *out)
{
    const int last = out->ndim - 1;
    const Py_ssize_t length = out->shape[last], left_step = lefts[last], right_step = rights[last];
    Py_ssize_t index[PyBUF_MAX_NDIM] = {0};
    for (limb *next = out->buf, *end = next + out->len / 8; next < end;) {
        for (Py_ssize_t at = 0; at < length; at++, next += limbs)
            element(operation, limbs, (const limb *)(left + at * left_step),
                    right + at * right_step, next);
        /* The other axes count up like an odometer. */
        for (int axis = last - 1; axis >= 0; axis--) {
            const Py_ssize_t move = index[axis] + 1 < out->shape[axis] ? 1 : -index[axis];
            index[axis] += move, left += move * lefts[axis], right += move * rights[axis];
            if (index[axis]) break;
        }
    }
}

INLINE PyObject *apply(Operation operation, PyObject *arguments)
{
    PyObject *arrays[3];
    Py_buffer left = {0}, right = {0}, out = {0};
    Py_ssize_t lefts[PyBUF_MAX_NDIM], rights[PyBUF_MAX_NDIM];
    if (PyArg_ParseTuple(arguments, "OOO", arrays, arrays + 1, arrays + 2) &&
        !PyObject_GetBuffer(arrays[0], &left, PyBUF_STRIDES) &&
        !PyObject_GetBuffer(arrays[1], &right, PyBUF_STRIDES) &&
        !PyObject_GetBuffer(arrays[2], &out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE)) {
        const Py_ssize_t size = out.itemsize;
        if (out.ndim && size % 8 == 0 && left.itemsize == size &&
            right.itemsize == (operation == KEEP ? 1 : size) &&
            strides_within(&left, &out, lefts) && strides_within(&right, &out, rights)) {
            /* Two limbs are the usual number, and so get loops of their own. */
            if (size == 16) each_element(operation, 2, left.buf, lefts, right.buf, rights, &out);
            else each_element(operation, size / 8, left.buf, lefts, right.buf, rights, &out);
        } else
            PyErr_SetString(PyExc_ValueError, "the arrays do not fit");
    }
    Py_buffer *buffers[] = {&left, &right, &out};
    for (int i = 0; i < 3; i++) PyBuffer_Release(buffers[i]);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *add(PyObject *module, PyObject *arrays) { return apply(ADD, arrays); }
static PyObject *subtract(PyObject *module, PyObject *arrays) { return apply(SUBTRACT, arrays); }
static PyObject *multiply(PyObject *module, PyObject *arrays) { return apply(MULTIPLY, arrays); }
static PyObject *keep(PyObject *module, PyObject *arrays) { return apply(KEEP, arrays); }

static PyMethodDef methods[] = {
    {"add", add, METH_VARARGS, "out = left + right"},
    {"subtract", subtract, METH_VARARGS, "out = left - right"},
    {"multiply", multiply, METH_VARARGS, "out = left * right"},
    {"keep", keep, METH_VARARGS, "out = left * flags"},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_limbs", .m_methods = methods};

PyMODINIT_FUNC PyInit__limbs(void) { return PyModuleDef_Init(&definition); }
