// The C library's own statuses and tensors. In a static library they are one member, so that models share one copy.
#define TF_Log tl_log

#include "status.c"
#include "tensor.c"

void tl_log(TF_LogLevel level, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
}
