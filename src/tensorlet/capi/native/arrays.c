// The module `_tensorlet_arrays`: tensors to and from NumPy arrays. capi/tensors.py describes its functions.
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>

#include "internal.h"

// Up to this size a copy is cheaper than taking the interpreter's lock again when the tensor is deleted.
enum { SMALL_RESULT = 4096 };

static const char CAPSULE[] = "tensorlet.storage";
static PyObject* pointer_type;          // cffi's void*
static PyObject *storage_of, *invalid;  // given by configure()
static PyArray_Descr* descriptors[TF_FLOAT4_E2M1FN + 1];

static void* refuse(const char* message) {
  PyObject* error = PyObject_CallFunction(invalid, "s", message);
  if (error) PyErr_SetObject((PyObject*)Py_TYPE(error), error);
  Py_XDECREF(error);
  return NULL;
}

static void* pointer_in(PyObject* cdata) { return tl_cffi_pointer(cdata, pointer_type); }

// A new reference to the NumPy dtype in which a type is stored.
static PyArray_Descr* descriptor_of(long dtype) {
  if (dtype < TF_FLOAT || dtype > TF_FLOAT4_E2M1FN) return refuse("The tensor's type is not a TF_DataType");
  if (!descriptors[dtype]) descriptors[dtype] = (PyArray_Descr*)PyObject_CallFunction(storage_of, "l", dtype);
  Py_XINCREF(descriptors[dtype]);
  return descriptors[dtype];
}

static void drop_capsule(PyObject* capsule) { tl_drop_storage(PyCapsule_GetPointer(capsule, CAPSULE)); }

static void release_object(void* data, size_t length, void* object) {
  if (!Py_IsInitialized()) return;
  PyGILState_STATE state = PyGILState_Ensure();
  Py_DECREF((PyObject*)object);
  PyGILState_Release(state);
}

static void release_strings(void* data, size_t length, void* unused) {
  for (size_t i = 0; i < length / sizeof(TF_TString); i++) TF_TString_Dealloc((TF_TString*)data + i);
}

static PyObject* read_strings(const TF_TString* strings, PyArrayObject* array) {
  PyObject** items = PyArray_DATA(array);
  for (npy_intp i = 0, count = PyArray_SIZE(array); i < count; i++) {
    Py_XSETREF(items[i],
               PyBytes_FromStringAndSize(TF_TString_GetDataPointer(&strings[i]), TF_TString_GetSize(&strings[i])));
    if (!items[i]) {
      Py_DECREF(array);
      return NULL;
    }
  }
  return (PyObject*)array;
}

static PyObject* value_of(const TF_Tensor* tensor) {
  if (!tensor) return refuse("A tensor is NULL");
  Storage* storage = tensor->storage;
  if (storage->object) return Py_NewRef(storage->object);
  if (tensor->dtype == TF_RESOURCE || tensor->dtype == TF_VARIANT) {
    return refuse("A resource or variant tensor must be one that this library made");
  }
  bool strings = tensor->dtype == TF_STRING;
  if (strings && !tl_fits(tensor->dims, tensor->rank, sizeof(TF_TString), storage->length)) {
    return refuse("A string tensor must hold one TF_TString of 24 bytes for each element");
  }
  PyArray_Descr* descriptor = descriptor_of(tensor->dtype);
  if (!descriptor) return NULL;
  void* data = strings ? NULL : storage->data;
  PyObject* array = PyArray_NewFromDescr(&PyArray_Type, descriptor, tensor->rank, (npy_intp*)tensor->dims, NULL, data,
                                         data ? NPY_ARRAY_CARRAY : 0, NULL);
  if (array && strings) return read_strings(storage->data, (PyArrayObject*)array);
  if (!array || !data) return array;
  PyObject* owner = PyCapsule_New(storage, CAPSULE, drop_capsule);
  if (owner) atomic_fetch_add(&storage->references, 1);
  if (!owner || PyArray_SetBaseObject((PyArrayObject*)array, owner) < 0) Py_CLEAR(array);
  return array;
}

static Storage* write_strings(PyArrayObject* array) {
  npy_intp count = PyArray_SIZE(array);
  Storage* storage = tl_allocate_storage(count * sizeof(TF_TString));
  if (!storage) return NULL;
  TF_TString* strings = memset(storage->data, 0, storage->length);
  storage->release = release_strings;
  PyObject** items = PyArray_DATA(array);
  for (npy_intp i = 0; i < count; i++) {
    char* bytes;
    Py_ssize_t size;
    bool read = PyBytes_AsStringAndSize(items[i], &bytes, &size) == 0;
    if (read) TF_TString_Copy(&strings[i], bytes, size);
    if (!read || TF_TString_GetSize(&strings[i]) != (size_t)size) {
      tl_drop_storage(storage);
      return NULL;
    }
  }
  return storage;
}

// Whether only the caller's list and tensor_for refer to an array's memory, and no variable or plan does.
static bool is_unshared(PyArrayObject* array) {
  if (Py_REFCNT(array) > 2) return false;
  for (PyObject* base = PyArray_BASE(array); base; base = PyArray_BASE((PyArrayObject*)base)) {
    if (Py_REFCNT(base) > 1 || !PyArray_Check(base)) return false;
  }
  return true;
}

static Storage* storage_for(PyArrayObject* array, size_t copy_up_to) {
  void* data = PyArray_DATA(array);
  size_t length = PyArray_NBYTES(array);
  PyObject* base = PyArray_BASE(array);
  while (base && PyArray_Check(base)) base = PyArray_BASE((PyArrayObject*)base);
  Storage* storage = base && PyCapsule_IsValid(base, CAPSULE) ? PyCapsule_GetPointer(base, CAPSULE) : NULL;
  if (storage && storage->data == data && storage->length == length) {
    atomic_fetch_add(&storage->references, 1);
    return storage;
  }
  // C may write to any tensor, and a read-only array may be a mapped file or a constant.
  if (length > copy_up_to && PyArray_ISWRITEABLE(array) && (!copy_up_to || is_unshared(array)))
    return tl_adopt_storage(data, length, release_object, Py_NewRef(array));
  storage = tl_allocate_storage(length);
  if (storage) memcpy(storage->data, data, length);
  return storage;
}

// The bytes of a resource or variant tensor are the object's address, which serves only to tell two apart.
static TF_Tensor* opaque_tensor(PyObject* value, long dtype) {
  Storage* storage = tl_allocate_storage(sizeof value);
  if (!storage) return NULL;
  memcpy(storage->data, &value, sizeof value);
  storage->object = storage->argument = Py_NewRef(value);
  storage->release = release_object;
  if (!PyArray_Check(value)) return tl_tensor_on(storage, dtype, NULL, 0);
  return tl_tensor_on(storage, dtype, (int64_t*)PyArray_DIMS((PyArrayObject*)value),
                      PyArray_NDIM((PyArrayObject*)value));
}

static TF_Tensor* tensor_for(PyObject* value, long dtype, size_t copy_up_to) {
  PyArray_Descr* descriptor = PyErr_Occurred() ? NULL : descriptor_of(dtype);
  if (!descriptor) return NULL;
  TF_Tensor* tensor;
  if (dtype == TF_RESOURCE || dtype == TF_VARIANT) {
    Py_DECREF(descriptor);
    tensor = opaque_tensor(value, dtype);
  } else {
    PyArrayObject* array = (PyArrayObject*)value;
    if (PyArray_CheckExact(value) && PyArray_DESCR(array) == descriptor && PyArray_ISCARRAY_RO(array)) {
      Py_DECREF(descriptor);
      Py_INCREF(array);
    } else if (!(array = (PyArrayObject*)PyArray_FromAny(value, descriptor, 0, 0, NPY_ARRAY_CARRAY_RO, NULL))) {
      return NULL;
    }
    Storage* storage = dtype == TF_STRING ? write_strings(array) : storage_for(array, copy_up_to);
    tensor = tl_tensor_on(storage, dtype, (int64_t*)PyArray_DIMS(array), PyArray_NDIM(array));
    Py_DECREF(array);
  }
  if (!tensor && !PyErr_Occurred()) PyErr_NoMemory();
  return tensor;
}

static bool takes(Py_ssize_t given, Py_ssize_t wanted) {
  if (given != wanted) PyErr_Format(PyExc_TypeError, "Expected %zd arguments, not %zd", wanted, given);
  return given == wanted;
}

// Checks a C array and its length. Negative on failure.
static Py_ssize_t length_of(const void* items, Py_ssize_t count) {
  if (!PyErr_Occurred() && (count < 0 || (count && !items))) refuse("An array is NULL, or its length is negative");
  return PyErr_Occurred() ? -1 : count;
}

static PyObject* configure(PyObject* module, PyObject* arguments) {
  if (PyArray_ImportNumPyAPI() < 0 || !PyArg_ParseTuple(arguments, "OO", &storage_of, &invalid)) return NULL;
  Py_INCREF(storage_of);
  Py_INCREF(invalid);
  Py_RETURN_NONE;
}

static PyObject* address(PyObject* module, PyObject* cdata) {
  void* pointer = pointer_in(cdata);
  return PyErr_Occurred() ? NULL : PyLong_FromVoidPtr(pointer);
}

static PyObject* value(PyObject* module, PyObject* cdata) {
  TF_Tensor* tensor = pointer_in(cdata);
  return PyErr_Occurred() ? NULL : value_of(tensor);
}

static PyObject* values(PyObject* module, PyObject* const* arguments, Py_ssize_t given) {
  if (!takes(given, 3)) return NULL;
  TF_Tensor** tensors = pointer_in(arguments[0]);
  Py_ssize_t count = length_of(tensors, PyLong_AsSsize_t(arguments[1]));
  PyObject* expected = arguments[2];
  if (count < 0) return NULL;
  if (expected != Py_None && (!PyBytes_Check(expected) || PyBytes_GET_SIZE(expected) != count)) {
    return PyErr_Format(PyExc_TypeError, "Expected None or %zd bytes", count);
  }
  for (Py_ssize_t i = 0; expected != Py_None && i < count; i++) {
    if (tensors[i] && tensors[i]->dtype != (TF_DataType)PyBytes_AS_STRING(expected)[i]) Py_RETURN_NONE;
  }
  PyObject* list = PyList_New(count);
  for (Py_ssize_t i = 0; list && i < count; i++) {
    PyObject* item = value_of(tensors[i]);
    PyList_SET_ITEM(list, i, item);
    if (!item) Py_CLEAR(list);
  }
  return list;
}

static PyObject* new_tensor(PyObject* module, PyObject* const* arguments, Py_ssize_t given) {
  if (!takes(given, 3)) return NULL;
  TF_Tensor* tensor = tensor_for(arguments[0], PyLong_AsLong(arguments[1]), PyLong_AsSize_t(arguments[2]));
  return tensor ? PyLong_FromVoidPtr(tensor) : NULL;
}

static PyObject* store(PyObject* module, PyObject* const* arguments, Py_ssize_t given) {
  if (!takes(given, 3)) return NULL;
  TF_Tensor** tensors = pointer_in(arguments[0]);
  PyObject *items = arguments[1], *dtypes = arguments[2];
  if (!(PyList_Check(items) || PyTuple_Check(items)) || !PyBytes_Check(dtypes) || Py_SIZE(items) != Py_SIZE(dtypes)) {
    return PyErr_Format(PyExc_TypeError, "Expected a list of values and as many bytes");
  }
  Py_ssize_t count = length_of(tensors, Py_SIZE(items));
  if (count < 0) return NULL;
  for (Py_ssize_t i = 0; i < count; i++) {
    if ((tensors[i] = tensor_for(PySequence_Fast_GET_ITEM(items, i), PyBytes_AS_STRING(dtypes)[i], SMALL_RESULT)))
      continue;
    while (i--) {
      TF_DeleteTensor(tensors[i]);
      tensors[i] = NULL;
    }
    return NULL;
  }
  Py_RETURN_NONE;
}

static PyObject* request_key(PyObject* module, PyObject* const* arguments, Py_ssize_t given) {
  if (!takes(given, 6)) return NULL;
  const void* arrays[3];
  Py_ssize_t counts[3];
  for (int i = 0; i < 3; i++) {
    arrays[i] = pointer_in(arguments[2 * i]);
    if ((counts[i] = length_of(arrays[i], PyLong_AsSsize_t(arguments[2 * i + 1]))) < 0) return NULL;
  }
  PyObject* key = PyBytes_FromStringAndSize(NULL, (2 + 2 * counts[0] + 2 * counts[1] + counts[2]) * sizeof(intptr_t));
  if (!key) return NULL;
  intptr_t* word = (intptr_t*)PyBytes_AS_STRING(key);
  for (int i = 0; i < 2; i++) {  // field by field, since the padding of a TF_Output holds anything
    const TF_Output* outputs = arrays[i];
    *word++ = counts[i];
    for (Py_ssize_t j = 0; j < counts[i]; j++) {
      *word++ = (intptr_t)outputs[j].oper;
      *word++ = outputs[j].index;
    }
  }
  if (counts[2]) memcpy(word, arrays[2], counts[2] * sizeof *word);
  return key;
}

static PyMethodDef METHODS[] = {
    {"configure", configure, METH_VARARGS},
    {"address", address, METH_O},
    {"value", value, METH_O},
    {"values", (PyCFunction)values, METH_FASTCALL},
    {"new", (PyCFunction)new_tensor, METH_FASTCALL},
    {"store", (PyCFunction)store, METH_FASTCALL},
    {"request_key", (PyCFunction)request_key, METH_FASTCALL},
    {NULL},
};

static PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, "_tensorlet_arrays", NULL, -1, METHODS};

int tl_add_array_module(void) {
  PyObject* backend = PyImport_ImportModule("_cffi_backend");
  pointer_type = backend ? PyObject_CallMethod(backend, "new_pointer_type", "N",
                                               PyObject_CallMethod(backend, "new_void_type", NULL))
                         : NULL;
  PyObject* module = pointer_type ? PyModule_Create(&MODULE) : NULL;
  int result = module ? PyDict_SetItemString(PyImport_GetModuleDict(), MODULE.m_name, module) : -1;
  Py_XDECREF(module);
  Py_XDECREF(backend);
  return result;
}
