// While loops and gradients.
#include "graphs.h"

// A loop that triples its variable while that is below 20. TensorFlow reads `x` again when the loop is finished.
static TF_WhileParams tripling(TF_Graph* g, const TF_Output* x) {
  TF_WhileParams loop = TF_NewWhile(g, (TF_Output*)x, 1, status);
  TF_Graph *cond = loop.cond_graph, *body = loop.body_graph;
  loop.cond_output = binary(cond, "Less", "less", loop.cond_inputs[0], constant(cond, "limit", scalar(20)));
  loop.body_outputs[0] = binary(body, "Mul", "times", loop.body_inputs[0], constant(body, "three", scalar(3)));
  loop.name = "w";
  return loop;
}

CASE(a_loop_and_its_names) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x"), y, slope;
  TF_WhileParams loop = tripling(g, &x);
  TF_FinishWhile(&loop, status, &y);
  CHECK_OK();
  const char* names[] = {"w/Enter", "w/Merge",         "w/LoopCond",  "w/Switch",
                         "w/Exit",  "w/NextIteration", "w/cond/less", "w/body/times"};
  for (int i = 0; i < COUNT(names); i++) CHECK_THAT(named(g, names[i]).oper, "there is no %s", names[i]);
  CHECK_EQ(evaluate(g, y, x, 1), 27);
  TF_AddGradients(g, &y, 1, &x, 1, NULL, status, &slope);
  CHECK_OK();
  if (on_tensorlet) CHECK_EQ(evaluate(g, slope, x, 1), 27);  // TensorFlow cannot run it
  TF_DeleteGraph(g);
}

CASE(a_loop_in_a_loop) {
  TF_Graph* g = TF_NewGraph();
  TF_Output inputs[] = {constant(g, "zero", scalar(0)), placeholder(g, "x")}, results[2], tripled;
  TF_WhileParams outer = TF_NewWhile(g, inputs, 2, status);
  TF_Graph *cond = outer.cond_graph, *body = outer.body_graph;
  outer.cond_output = binary(cond, "Less", "less", outer.cond_inputs[0], constant(cond, "limit", scalar(50)));
  TF_WhileParams inner = tripling(body, &outer.body_inputs[1]);
  TF_FinishWhile(&inner, status, &tripled);
  outer.body_outputs[0] = binary(body, "Add", "sum", outer.body_inputs[0], tripled);
  outer.body_outputs[1] = outer.body_inputs[1];
  outer.name = "outer";
  TF_FinishWhile(&outer, status, results);
  CHECK_OK();
  CHECK_EQ(evaluate(g, results[0], inputs[1], 1), 54);
  TF_DeleteGraph(g);
}

CASE(loops_that_are_refused_or_aborted) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x"), y;
  TF_NewWhile(g, NULL, 0, status);
  INVALID();
  TF_WhileParams aborted = tripling(g, &x);
  TF_AbortWhile(&aborted);
  CHECK_EQ(count_operations(g), 1);
  for (int mistake = 0; mistake < 6; mistake++) {
    TF_WhileParams loop = tripling(g, &x);
    if (mistake == 0) loop.name = NULL;
    if (mistake == 1) loop.cond_output = NOTHING;
    if (mistake == 2) loop.body_outputs[0] = NOTHING;
    if (mistake == 3) loop.cond_output = loop.cond_inputs[0];
    if (mistake == 4) loop.body_outputs[0] = on_tensorlet ? x : NOTHING;  // from outside
    if (mistake == 5) loop.cond_output.index = 7;
    TF_FinishWhile(&loop, status, &y);
    INVALID();
  }
  TF_DeleteGraph(g);
}

static bool is_under(TF_Output y, const char* scope) {
  return y.oper && !strncmp(TF_OperationName(y.oper), scope, strlen(scope));
}

CASE(gradients_and_their_scopes) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x"), y = unary(g, "Square", "scope/y", x), ten = constant(g, "ten", scalar(10)), dx[3];
  TF_AddGradients(g, &y, 1, &x, 1, NULL, status, &dx[0]);
  TF_AddGradients(g, &y, 1, &x, 1, &ten, status, &dx[1]);
  TF_AddGradientsWithPrefix(g, "again", &dx[1], 1, &x, 1, NULL, status, &dx[2]);
  CHECK_OK();
  CHECK(is_under(dx[0], "gradients/") && is_under(dx[1], "gradients_1/") && is_under(dx[2], "again/"));
  CHECK_EQ(evaluate(g, unary(g, "Neg", "after", dx[0]), x, 3), -6);
  CHECK_EQ(evaluate(g, dx[1], x, 3), 60);
  CHECK_EQ(evaluate(g, dx[2], x, 3), 20);
  for (int i = 0; i < 2; i++) {
    TF_AddGradientsWithPrefix(g, i ? "scope" : "ten", &y, 1, &x, 1, NULL, status, dx);
    INVALID();
  }
  TF_DeleteGraph(g);
}

CASE(gradients_that_are_not_there) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = placeholder(g, "x"), apart = placeholder(g, "apart"), stopped = unary(g, "StopGradient", "s", x), dx;
  TF_AddGradients(g, &stopped, 1, &apart, 1, NULL, status, &dx);
  INVALID();
  TF_AddGradients(g, &stopped, 1, &x, 1, NULL, status, &dx);
  CHECK_OK();
  CHECK(!dx.oper && dx.index == -1);
  TF_Output tinted = binary(g, "AdjustHue", "tinted", x, apart);
  TF_AddGradients(g, &tinted, 1, &x, 1, NULL, status, &dx);
  CHECK_CODE(TF_NOT_FOUND);
  TF_DeleteGraph(g);
}

CASE(gradient_nodes_are_named_after_their_ops) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x[] = {placeholder(g, "a"), placeholder(g, "b")}, y = binary(g, "MatMul", "y", x[0], x[1]), dx[2];
  TF_AddGradients(g, &y, 1, x, 2, NULL, status, dx);
  CHECK_STR(TF_OperationName(dx[0].oper), "gradients/MatMul");
  CHECK_STR(TF_OperationName(dx[1].oper), "gradients/MatMul_1");
  TF_AddGradientsWithPrefix(g, "gradients/MatMul", &y, 1, x, 2, NULL, status, dx);
  INVALID();
  TF_DeleteGraph(g);
}

CASE(integers_have_gradients) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = constant(g, "x", integer(1)), y[2] = {binary(g, "Mul", "square", x, x)}, dx;
  TF_WhileParams loop = TF_NewWhile(g, &x, 1, status);
  TF_Graph *cond = loop.cond_graph, *body = loop.body_graph;
  loop.cond_output = binary(cond, "Less", "less", loop.cond_inputs[0], constant(cond, "limit", integer(20)));
  TF_Output once = loop.body_inputs[0];
  loop.body_outputs[0] = binary(body, "Add", "twice", once, once);
  loop.name = "w";
  TF_FinishWhile(&loop, status, &y[1]);
  for (int i = 0; i < 2; i++) {
    TF_AddGradients(g, &y[i], 1, &x, 1, NULL, status, &dx);
    CHECK(dx.oper);
    if (i && !on_tensorlet) break;  // TensorFlow cannot run it
    TF_Session* session = new_session(g);
    TF_Tensor* slope = fetch(session, dx, x, integer(3));
    CHECK_OK();
    CHECK_EQ(slope ? *(int32_t*)TF_TensorData(slope) : -1, i ? 8 : 6);
    end_session(session);
  }
  TF_DeleteGraph(g);
}
