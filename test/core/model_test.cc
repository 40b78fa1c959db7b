// Models, which touch no device. Their files are tested in test/io.
#include "primitiv/model/model.h"

#include "primitiv/model/parameter_state.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

using Path = std::vector<std::string>;
using Listing = std::map<Path, Parameter *>;

static_assert(std::movable<Model> && !std::is_copy_constructible_v<Model> && std::has_virtual_destructor_v<Model>);

class Models : public ::testing::Test {
 protected:
  Models() {
    top.add("a", a);
    top.add("middle", middle);
    middle.add("b.c", b);
    middle.add("bottom", bottom);
    bottom.add("tied", a);
  }
  Listing everything() { return {{{"a"}, &a}, {{"middle", "b.c"}, &b}, {{"middle", "bottom", "tied"}, &a}}; }

  Model top, middle, bottom;
  Parameter a, b;
};

TEST_F(Models, ListEveryPath) {
  EXPECT_EQ(top.get_all_parameters(), everything());
  EXPECT_EQ(top.get_trainable_parameters(), everything());
  EXPECT_TRUE(Model().get_all_parameters().empty());
}

TEST_F(Models, FindMembersByNameOrPath) {
  const Model &fixed = top;
  EXPECT_EQ(&top.get_parameter("a"), &a);
  EXPECT_EQ(&fixed.get_parameter({"a"}), &a);
  EXPECT_EQ(&top.get_parameter({"middle", "b.c"}), &b);
  EXPECT_EQ(&fixed.get_parameter(Path{"middle", "bottom", "tied"}), &a);
  EXPECT_EQ(&fixed.get_submodel("middle"), &middle);
  EXPECT_EQ(&top.get_submodel({"middle", "bottom"}), &bottom);
  EXPECT_ERROR(top.get_parameter("middle.b.c"), "middle.b.c");
  EXPECT_ERROR(top.get_parameter("middle"), "no parameter");
  EXPECT_ERROR(top.get_parameter({"absent", "a"}), "absent");
  EXPECT_ERROR(top.get_parameter(Path()), "no parameter");
  EXPECT_ERROR(top.get_submodel("a"), "no submodel");
}

TEST_F(Models, RefuseClashesAndCycles) {
  top.add("a", a);
  top.add("middle", middle);
  EXPECT_ERROR(top.add("a", b), "taken");
  EXPECT_ERROR(top.add("middle", b), "taken");
  EXPECT_ERROR(top.add("a", bottom), "taken");
  EXPECT_ERROR(top.add("again", a), "already a member");
  EXPECT_ERROR(top.add("again", middle), "already a member");
  EXPECT_ERROR(top.add("self", top), "contain itself");
  EXPECT_ERROR(bottom.add("top", top), "contain itself");
  EXPECT_EQ(top.get_all_parameters(), everything());

  top.add("shortcut", bottom);
  EXPECT_EQ(&top.get_parameter({"shortcut", "tied"}), &a);
}

TEST_F(Models, FreezeAtAnyDepthButNeverThawWhatIsFrozenForGood) {
  bottom.set_frozen(true);
  EXPECT_EQ(top.get_trainable_parameters(), (Listing{{{"middle", "b.c"}, &b}}));
  EXPECT_EQ(top.get_all_parameters(), everything());
  detail::ParameterState::freeze_for_good(b);
  top.set_frozen(false);
  EXPECT_FALSE(a.frozen());
  EXPECT_TRUE(b.frozen());
}

TEST_F(Models, PassTheirModeDownwards) {
  EXPECT_TRUE(bottom.training());
  middle.set_training(false);
  EXPECT_TRUE(top.training());
  EXPECT_FALSE(middle.training());
  EXPECT_FALSE(bottom.training());
  top.set_training(true);
  EXPECT_TRUE(bottom.training());
}

TEST_F(Models, LeaveADerivedClassItsOwnNames) {
  struct Derived : Model {
    int set_training(bool) { return ++training; }
    int training = 0;
  } derived;
  top.add("derived", derived);
  top.set_training(false);
  EXPECT_EQ(derived.training, 0);
  EXPECT_FALSE(derived.Model::training());
}

}  // namespace
}  // namespace primitiv::test
