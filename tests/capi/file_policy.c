// What may touch files. The folder holds "secret" and "model", whose signature reads the file that it is fed.
#include "graphs.h"
#include "tensorflow/c/tensorlet.h"

CASE(only_the_programs_nodes_and_the_saver) {
  TF_Graph* g = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_LoadSessionFromSavedModel(options, NULL, "model", NAMES("serve"), 1, g, NULL, status);
  CHECK_OK();
  TF_Tensor *name = text("secret"), *result;
  TL_SessionRunSignature(session, NULL, NAMES("text"), &name, 1, NAMES("y"), &result, 1, status);
  CHECK_CODE(TF_PERMISSION_DENIED);

  TF_Output path = shaped(g, "path", TF_STRING, NULL, 0);
  TF_DeleteTensor(fetch(session, unary(g, "ReadFile", "mine", path), path, name));
  CHECK_OK();

  TF_DeleteTensor(fetch(session, named(g, getenv("SAVE")), named(g, "saver_filename"), text("saved")));
  CHECK_OK();
  run_target(session, named(g, getenv("RESTORE")), named(g, "saver_filename"), text("saved"));
  CHECK_OK();
  end_session(session);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(g);
}
