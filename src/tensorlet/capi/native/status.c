// Statuses and buffers.
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "internal.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/logging.h"

typedef struct Payload {
  struct Payload* next;
  char* value;
  char key[];
} Payload;

struct TSL_Status {
  TF_Code code;
  char* message;
  Payload* payloads;
};

const char* TF_Version(void) { return TENSORFLOW_VERSION; }

TF_Status* TF_NewStatus(void) { return calloc(1, sizeof(TF_Status)); }

void TF_DeleteStatus(TF_Status* status) {
  TF_SetStatus(status, TF_OK, NULL);
  free(status);
}

void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  if (!status || (code == TF_OK && status->code == TF_OK)) return;
  TF_Status old = *status;  // freed last, as the message may be the status's own
  *status = (TF_Status){code, code != TF_OK && message ? strdup(message) : NULL, NULL};
  free(old.message);
  for (Payload *payload = old.payloads, *next; payload; payload = next) {
    next = payload->next;
    free(payload->value);
    free(payload);
  }
}

TF_Code TF_GetCode(const TF_Status* status) { return status ? status->code : TF_INVALID_ARGUMENT; }

const char* TF_Message(const TF_Status* status) {
  if (!status) return "The status is NULL";
  return status->message ? status->message : "";
}

void TF_SetPayload(TF_Status* status, const char* key, const char* value) {
  if (!status || status->code == TF_OK || !key || !value) return;
  Payload** slot = &status->payloads;
  while (*slot && strcmp((*slot)->key, key)) slot = &(*slot)->next;
  char* copy = strdup(value);
  if (copy && !*slot && (*slot = calloc(1, sizeof(Payload) + strlen(key) + 1))) strcpy((*slot)->key, key);
  if (!copy || !*slot) {
    free(copy);
    return;
  }
  free((*slot)->value);
  (*slot)->value = copy;
}

void TF_ForEachPayload(const TF_Status* status, TF_PayloadVisitor visitor, void* capture) {
  if (!status || !visitor) return;
  for (Payload* payload = status->payloads; payload; payload = payload->next)
    visitor(payload->key, payload->value, capture);
}

// Each row is a code, then the errno values that have it.
static const int ERRNO_CODES[][14] = {
    {TF_INVALID_ARGUMENT, E2BIG, EDESTADDRREQ, EDOM, EFAULT, EILSEQ, EINVAL, ENAMETOOLONG, ENOPROTOOPT, ENOSTR,
     ENOTSOCK, ENOTTY, EPROTOTYPE, ESPIPE},
    {TF_DEADLINE_EXCEEDED, ETIME, ETIMEDOUT},
    {TF_NOT_FOUND, ENODEV, ENOENT, ENXIO, ESRCH},
    {TF_ALREADY_EXISTS, EADDRNOTAVAIL, EALREADY, EEXIST},
    {TF_PERMISSION_DENIED, EACCES, EPERM, EROFS},
    {TF_FAILED_PRECONDITION, EADDRINUSE, EBADF, EBUSY, ECHILD, EISCONN, EISDIR, ENOTBLK},
    {TF_FAILED_PRECONDITION, ENOTCONN, ENOTDIR, ENOTEMPTY, EPIPE, ESHUTDOWN, ETXTBSY},
    {TF_RESOURCE_EXHAUSTED, EDQUOT, EMFILE, EMLINK, ENFILE, ENOBUFS, ENODATA, ENOMEM, ENOSPC, ENOSR, EUSERS},
    {TF_OUT_OF_RANGE, EFBIG, EOVERFLOW, ERANGE},
    {TF_UNIMPLEMENTED, EAFNOSUPPORT, ENOSYS, ENOTSUP, EPFNOSUPPORT, EPROTONOSUPPORT, ESOCKTNOSUPPORT, EXDEV},
    {TF_UNAVAILABLE, EAGAIN, ECONNABORTED, ECONNREFUSED, ECONNRESET, EHOSTDOWN, EHOSTUNREACH, EINTR},
    {TF_UNAVAILABLE, ENETDOWN, ENETRESET, ENETUNREACH, ENOLCK, ENOLINK, ENONET},
    {TF_ABORTED, EDEADLK, ESTALE},
    {TF_CANCELLED, ECANCELED},
};

static TF_Code code_of_errno(int number) {
  if (!number) return TF_OK;
  for (size_t row = 0; row < sizeof ERRNO_CODES / sizeof *ERRNO_CODES; row++) {
    for (size_t i = 1; i < sizeof *ERRNO_CODES / sizeof(int); i++) {
      if (ERRNO_CODES[row][i] == number) return ERRNO_CODES[row][0];
    }
  }
  return TF_UNKNOWN;
}

void TF_SetStatusFromIOError(TF_Status* status, int number, const char* context) {
  if (status) tl_reportf(status, code_of_errno(number), "%s; %s", context ? context : "", strerror(number));
}

void TF_MakeInternalErrorStatus(TF_Status* status, const char* message) { TF_SetStatus(status, TF_INTERNAL, message); }

void tl_report(TF_Status* status, TF_Code code, const char* message) {
  if (status) {
    TF_SetStatus(status, code, message);
  } else if (code != TF_OK) {
    TF_Log(TF_ERROR, "%s", message);
  }
}

void tl_reportf(TF_Status* status, TF_Code code, const char* format, ...) {
  va_list arguments;
  char* message;
  va_start(arguments, format);
  if (vasprintf(&message, format, arguments) < 0) message = NULL;
  va_end(arguments);
  tl_report(status, code, message ? message : format);
  free(message);
}

// The overload of TFE_NewTensorHandle that takes a tensorflow::Tensor.
TF_CAPI_EXPORT void* _Z19TFE_NewTensorHandleRKN10tensorflow6TensorEP10TSL_Status(const void* tensor,
                                                                                 TF_Status* status) {
  tl_report(status, TF_UNIMPLEMENTED,
            "Tensorlet has no C++ class tensorflow::Tensor; pass TFE_NewTensorHandle a TF_Tensor");
  return NULL;
}

static void free_buffer_data(void* data, size_t length) { free(data); }

bool tl_fill_buffer(TF_Buffer* buffer, const void* data, size_t length) {
  void* copy = data || !length ? malloc(length ? length : 1) : NULL;
  if (!copy) return false;
  if (length) memcpy(copy, data, length);
  *buffer = (TF_Buffer){copy, length, free_buffer_data};
  return true;
}

TF_Buffer* TF_NewBuffer(void) { return calloc(1, sizeof(TF_Buffer)); }

TF_Buffer* TF_NewBufferFromString(const void* data, size_t length) {
  TF_Buffer* buffer = TF_NewBuffer();
  if (buffer && tl_fill_buffer(buffer, data, length)) return buffer;
  free(buffer);
  return NULL;
}

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer && buffer->data_deallocator) buffer->data_deallocator((void*)buffer->data, buffer->length);
  free(buffer);
}

TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return buffer ? *buffer : (TF_Buffer){0}; }
