// Settings, and the shared-memory ring.
#include <gmock/gmock.h>

#include <mprt/error.hpp>

#include "btl/shm/ring.hpp"
#include "runtime/settings.hpp"

namespace mprt {
namespace {

using runtime::read_settings;
using testing::AllOf;
using testing::HasSubstr;

TEST(Settings, ReadSizesInAnySpelling) {
  for (const char* text : {"65536", "64K", "64k", "64KiB", "64kib", "64KB"}) {
    EXPECT_EQ(read_settings({{"MPRT_EAGER_LIMIT", text}}).pml.eager_limit, 65536U) << text;
  }
}

TEST(Settings, AllowOnlyTheNamedTransports) {
  const auto allowed = read_settings({{"MPRT_BTL", "Verbs, self"}}).transports;
  EXPECT_TRUE(allowed.verbs && !allowed.shm && !allowed.tcp);
}

TEST(Settings, EachRejectsNonsenseByNameAndValue) {
  for (const runtime::Setting& setting : runtime::setting_table()) {
    EXPECT_THAT(
        [&] {
          read_settings({{setting.name, "-1,,x"}});
        },
        testing::ThrowsMessage<Error>(AllOf(HasSubstr(setting.name), HasSubstr("=-1,,x"))));
  }
}

TEST(Settings, RejectValuesOutOfRange) {
  for (const auto& [name, value] : runtime::Environment{{"MPRT_EAGER_LIMIT", "1T"},
                                                        {"MPRT_FRAGMENT_SIZE", "0"},
                                                        {"MPRT_PIPELINE_DEPTH", "0"},
                                                        {"MPRT_TIMEOUT", "99999999999999999999"}}) {
    EXPECT_THROW(read_settings({{name, value}}), Error) << name;
  }
}

TEST(Settings, SuggestTheNearestName) {
  EXPECT_THAT(
      runtime::misspelt_settings({{"MPRT_EAGERLIMIT", "1"}, {"MPRT_BTL", "shm"}}),
      testing::ElementsAre(AllOf(HasSubstr("MPRT_EAGERLIMIT"), HasSubstr("MPRT_EAGER_LIMIT?"))));
}

// The payload is what the next lap's labels will be. Positions go on past 32 bits.
TEST(Ring, NeverTakesOldPayloadForALabel) {
  using namespace btl::shm;
  const Segment segment(Segment::create(2), 2);
  const std::size_t capacity = segment.ring_capacity();
  RingWriter writer(segment.map_ring(0, 1), capacity);
  RingReader reader(segment.map_ring(0, 1), capacity);
  for (std::size_t packet = 0; reader.position() < 5 * GiB; ++packet) {
    const bool forging = reader.position() % GiB < 4 * capacity;
    const std::size_t length = line_size * (forging ? 1 + packet % 11 : 500);
    ASSERT_FALSE(reader.label().is_for(reader.position()));
    ASSERT_TRUE(writer.fits(length));
    for (std::size_t at = line_size; forging && at < length; at += line_size) {
      Label::at(writer.packet() + at) = Label::make(reader.position() + at + capacity, 8, 8);
    }
    writer.publish(Label::size_of, length - Label::size_of);
    ASSERT_TRUE(reader.label().is_for(reader.position()));
    ASSERT_EQ(reader.label().size(), length - Label::size_of);
    reader.consume(reader.label());
  }
}

}  // namespace
}  // namespace mprt
