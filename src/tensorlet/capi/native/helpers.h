// What Python code may call through `lib`, besides the API functions that are written in C.
#ifndef TENSORLET_HELPERS_H_
#define TENSORLET_HELPERS_H_

#include "tensorflow/c/c_api.h"

// Sets the status, or prints the message if there is no status to set.
void tl_report(TF_Status* status, TF_Code code, const char* message);

// Makes the call in progress on this thread end with TF_CANCELLED or else TF_INTERNAL, whatever its shell returned.
void tl_spoil_call(bool is_interrupted);

// Gives a message to the functions that TF_RegisterLogListener was given, and says whether there were any.
bool tl_tell_listeners(const char* message);

// Call before loading a plugin, so that it finds the API whichever soname it asks for, or if it asks for none.
void tl_offer_to_plugins(void);

// Another tensor on the same memory.
TF_Tensor* tl_share_tensor(const TF_Tensor* tensor);

// A tensor on a device's memory, which the library then neither reads nor writes. Failure releases the memory.
TF_Tensor* tl_foreign_tensor(TF_DataType dtype, const int64_t* dims, int rank, void* data, size_t length,
                             void (*release)(void*, size_t, void*));

// Gives `to` the type, shape and memory of `from`. False if memory runs out.
bool tl_assign_tensor(TF_Tensor* to, const TF_Tensor* from);

// Gives an empty buffer a copy of the bytes. False if memory runs out.
bool tl_fill_buffer(TF_Buffer* buffer, const void* data, size_t length);

void* malloc(size_t size);
void free(void* memory);

#endif  // TENSORLET_HELPERS_H_
