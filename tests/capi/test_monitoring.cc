// Counters, gauges, samplers and counter readers.
#include <cfloat>

#include "eager.h"
#include "tensorflow/c/eager/c_api_experimental_reader.h"

CASE(counters) {
  TFE_MonitoringCounter0* plain = TFE_MonitoringNewCounter0("/test/plain", status, "A counter.");
  TFE_MonitoringCounter0* twin = TFE_MonitoringNewCounter0("/test/plain", status, "The same name.");
  CHECK_OK();
  TFE_MonitoringCounterCell* cell = TFE_MonitoringGetCellCounter0(plain);
  TFE_MonitoringCounterCellIncrementBy(cell, 5);
  TFE_MonitoringCounterCellIncrementBy(cell, -2);
  CHECK_EQ(TFE_MonitoringCounterCellValue(cell), 3);
  CHECK_EQ(TFE_MonitoringCounterCellValue(TFE_MonitoringGetCellCounter0(twin)), 0);
  TFE_MonitoringDeleteCounter0(plain);
  TFE_MonitoringCounter2* pair = TFE_MonitoringNewCounter2("/test/pair", status, "", "a", "b");
  CHECK(TFE_MonitoringGetCellCounter2(pair, "x", "y") == TFE_MonitoringGetCellCounter2(pair, "x", "y"));
  CHECK(TFE_MonitoringGetCellCounter2(pair, "x", "y") != TFE_MonitoringGetCellCounter2(pair, "y", "x"));
  TFE_MonitoringDeleteCounter2(pair);
}

CASE(gauges) {
  TFE_MonitoringIntGauge1* number = TFE_MonitoringNewIntGauge1("/test/int", status, "", "a");
  TFE_MonitoringIntGaugeCellSet(TFE_MonitoringGetCellIntGauge1(number, "x"), -(1LL << 40));
  CHECK_EQ(TFE_MonitoringIntGaugeCellValue(TFE_MonitoringGetCellIntGauge1(number, "x")), -(1LL << 40));
  TFE_MonitoringDeleteIntGauge1(number);
  TFE_MonitoringBoolGauge0* flag = TFE_MonitoringNewBoolGauge0("/test/bool", status, "");
  CHECK(!TFE_MonitoringBoolGaugeCellValue(TFE_MonitoringGetCellBoolGauge0(flag)));
  TFE_MonitoringBoolGaugeCellSet(TFE_MonitoringGetCellBoolGauge0(flag), true);
  CHECK(TFE_MonitoringBoolGaugeCellValue(TFE_MonitoringGetCellBoolGauge0(flag)));
  TFE_MonitoringDeleteBoolGauge0(flag);
  TFE_MonitoringStringGauge4* words = TFE_MonitoringNewStringGauge4("/test/string", status, "", "a", "b", "c", "d");
  TFE_MonitoringStringGaugeCell* cell = TFE_MonitoringGetCellStringGauge4(words, "1", "2", "3", "4");
  TFE_MonitoringStringGaugeCellSet(cell, "caf\xe9");
  TF_Buffer buffer = {&buffer, 3, nullptr};  // it need not be empty
  TFE_MonitoringStringGaugeCellValue(cell, &buffer);
  CHECK(buffer.data_deallocator && drain(&buffer) == "caf\xe9");
  TFE_MonitoringDeleteStringGauge4(words);
  CHECK_OK();
}

CASE(samplers) {
  TFE_MonitoringBuckets* buckets = TFE_MonitoringNewExponentialBuckets(1, 2, 2);
  TFE_MonitoringSampler1* sampler = TFE_MonitoringNewSampler1("/test/sampler", buckets, status, "", "a");
  TFE_MonitoringDeleteBuckets(buckets);
  TFE_MonitoringSamplerCell* cell = TFE_MonitoringGetCellSampler1(sampler, "x");
  for (double sample : {0.5, 1.0, 1.0, 2.0, 3.0, 9.0}) TFE_MonitoringSamplerCellAdd(cell, sample);
  TF_Buffer buffer = {};
  TFE_MonitoringSamplerCellValue(cell, &buffer);
  double limits[] = {1, 2, DBL_MAX}, counts[] = {1, 2, 3};
  std::string histogram = drain(&buffer);
  std::string end = "\x32\x18" + std::string((char*)limits, 24) + "\x3a\x18" + std::string((char*)counts, 24);
  CHECK(histogram.find(end) != histogram.npos);
  TFE_MonitoringDeleteSampler1(sampler);
  CHECK_OK();
}

TENSORLET_CASE(readers_find_counters_by_name, "does not export them") {
  TFE_MonitoringCounterReader* reader = TFE_MonitoringNewCounterReader("/test/read");
  TFE_MonitoringCounter0* plain = TFE_MonitoringNewCounter0("/test/read", status, "");
  TFE_MonitoringCounterCellIncrementBy(TFE_MonitoringGetCellCounter0(plain), 4);
  CHECK_EQ(TFE_MonitoringReadCounter0(reader), 4);
  TFE_MonitoringDeleteCounter0(plain);
  CHECK_EQ(TFE_MonitoringReadCounter0(reader), 0);
  TFE_MonitoringCounter1* labelled = TFE_MonitoringNewCounter1("/test/read", status, "", "a");
  TFE_MonitoringCounterCell* cell = TFE_MonitoringGetCellCounter1(labelled, "x");
  TFE_MonitoringCounterCellIncrementBy(cell, 6);
  CHECK(TFE_MonitoringReadCounter1(reader, "x") == 6 && TFE_MonitoringReadCounter1(reader, "y") == 0);
  TFE_MonitoringDeleteCounter1(labelled);
  CHECK_EQ(TFE_MonitoringCounterCellValue(cell), -1);  // the cell went with its metric
}

TENSORLET_CASE(bad_input, "aborts or crashes") {
  CHECK(!TFE_MonitoringNewExponentialBuckets(1, 2, 0));
  CHECK(!TFE_MonitoringNewSampler0("/test/none", NULL, status, ""));
  CHECK_CODE(TF_INVALID_ARGUMENT);
  CHECK(!TFE_MonitoringNewCounter1("/test/none", status, "", NULL));
  CHECK_CODE(TF_INVALID_ARGUMENT);
  TFE_MonitoringDeleteCounter1(NULL);
}
