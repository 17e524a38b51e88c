// The three ways to run a session. Each takes a shortcut if there is one.
#include "shortcuts.h"
#include "tensorflow/c/tensorlet.h"

HAS_SHELL(TF_SessionRun);
HAS_SHELL(TF_Run);
HAS_SHELL(TL_SessionRunSignature);

// The second word of a key. That of an op's is a record, which is never so small.
enum { BY_OUTPUTS = 1, BY_NAMES, BY_SIGNATURE };

static void begin(TL_Lookup* lookup, const void* session, int way, const TF_Buffer* options,
                  const TF_Buffer* metadata) {
  begin_key(lookup, session);
  add_word(lookup, way);
  if ((options && options->length) || (metadata && metadata->data)) lookup->length = 0;
}

// Says whether the items can be added too.
static bool add_count(TL_Lookup* lookup, const void* items, int count) {
  if (count < 0 || (count && !items)) lookup->length = 0;
  add_word(lookup, count);
  return lookup->length;
}

static void add_outputs(TL_Lookup* lookup, const TF_Output* outputs, int count) {
  if (!add_count(lookup, outputs, count)) return;
  for (int i = 0; i < count; i++) {
    add_word(lookup, (uintptr_t)outputs[i].oper);
    add_word(lookup, outputs[i].index);
  }
}

static void add_names(TL_Lookup* lookup, const char* const* names, int count) {
  if (!add_count(lookup, names, count)) return;
  for (int i = 0; i < count; i++) {
    if (names[i]) tl_add_bytes(lookup, names[i], strlen(names[i]) + 1);
    if (!names[i]) lookup->length = 0;
  }
}

static bool take_shortcut(TL_Lookup* lookup, TF_Tensor* const* inputs, int ninputs, TF_Tensor** outputs, int noutputs,
                          TF_Status* status) {
  int count = noutputs;
  if (noutputs && !outputs) lookup->length = 0;
  if (!tl_take_shortcut(lookup, inputs, ninputs, false, outputs, &count, status)) return false;
  for (int i = 0; count < 0 && i < noutputs; i++) outputs[i] = NULL;
  return true;
}

void TF_SessionRun(TF_Session* session, const TF_Buffer* options, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int ninputs, const TF_Output* outputs, TF_Tensor** output_values,
                   int noutputs, const TF_Operation* const* targets, int ntargets, TF_Buffer* metadata,
                   TF_Status* status) {
  TL_Lookup lookup;
  begin(&lookup, session, BY_OUTPUTS, options, metadata);
  add_outputs(&lookup, inputs, ninputs);
  add_outputs(&lookup, outputs, noutputs);
  if (add_count(&lookup, targets, ntargets)) tl_add_bytes(&lookup, targets, ntargets * sizeof *targets);
  if (take_shortcut(&lookup, input_values, ninputs, output_values, noutputs, status)) return;
  tl_push_lookup(&lookup);
  shell_TF_SessionRun(session, options, inputs, input_values, ninputs, outputs, output_values, noutputs, targets,
                      ntargets, metadata, status);
  tl_pop_lookup(&lookup);
}

void TF_Run(TF_DeprecatedSession* session, const TF_Buffer* options, const char** input_names, TF_Tensor** inputs,
            int ninputs, const char** output_names, TF_Tensor** outputs, int noutputs, const char** targets,
            int ntargets, TF_Buffer* metadata, TF_Status* status) {
  TL_Lookup lookup;
  begin(&lookup, session, BY_NAMES, options, metadata);
  add_names(&lookup, input_names, ninputs);
  add_names(&lookup, output_names, noutputs);
  add_names(&lookup, targets, ntargets);
  if (take_shortcut(&lookup, inputs, ninputs, outputs, noutputs, status)) return;
  tl_push_lookup(&lookup);
  shell_TF_Run(session, options, input_names, inputs, ninputs, output_names, outputs, noutputs, targets, ntargets,
               metadata, status);
  tl_pop_lookup(&lookup);
}

void TL_SessionRunSignature(TF_Session* session, const char* signature, const char* const* input_names,
                            TF_Tensor* const* inputs, int ninputs, const char* const* output_names, TF_Tensor** outputs,
                            int noutputs, TF_Status* status) {
  TL_Lookup lookup;
  begin(&lookup, session, BY_SIGNATURE, NULL, NULL);
  add_names(&lookup, &signature, signature != NULL);
  add_names(&lookup, input_names, ninputs);
  add_names(&lookup, output_names, noutputs);
  if (take_shortcut(&lookup, inputs, ninputs, outputs, noutputs, status)) return;
  tl_push_lookup(&lookup);
  shell_TL_SessionRunSignature(session, signature, input_names, inputs, ninputs, output_names, outputs, noutputs,
                               status);
  tl_pop_lookup(&lookup);
}
