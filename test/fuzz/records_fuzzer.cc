// The JSONL of a language model's training data, and the tables and JSONL of a text classifier's.
#include <algorithm>

#include "primitiv/models/labelled_data.h"
#include "primitiv/models/records.h"
#include "test/fuzz/harness.h"

void primitiv::fuzz::try_input(std::string_view input) {
  const std::string path = write_file(scratch("input"), input);
  succeeds([&] {
    models::for_each_line(models::read_text_file(path), path, [](std::string_view line, const std::string &place) {
      const models::TrainingRecord record = models::parse_training_record(line, place);
      expect(record.messages.empty() || record.prompt_messages < record.messages.size(), "a prompt has an answer");
      for (const text::Message &message : record.messages) {
        if (!message.fields.empty())
          expect(succeeds([&] { models::Json::parse(message.fields, "").keys(); }), "further fields are an object");
      }
    });
  });
  models::LabelledTexts samples;
  if (!succeeds([&] { samples = models::read_labelled_texts(path); })) return;
  expect(samples.labels.size() == samples.texts.size(), "each text has a label");
  expect(std::ranges::max(samples.labels) + 1 == samples.classes.size(), "each class has a text");
  succeeds([&] { models::hold_out(samples); });
}
