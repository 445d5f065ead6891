tilerun_library(feed_benchmarks SOURCES measure_feeds.cc soak_feeds.cc DEPS tilerun_feeds)

# `tilerun bench feeds` loads this. The build folder has the package as if installed.
add_library(tilerun_bench MODULE feeds_api.cc)
target_link_libraries(tilerun_bench PRIVATE tilerun_feed_benchmarks)
target_link_options(tilerun_bench PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--gc-sections)
tilerun_python_package(tilerun_bench tilerun_bench)
add_dependencies(tilerun tilerun_bench)
