tilerun_test(faults
  SOURCES faults_test.cc injection.cc programs.cc scenarios.cc
  DEPS tilerun_platforms tilerun_sim_target)

# That runtime has an operator new of its own, which would clash with ours. It still sees malloc.
if(TILERUN_SANITIZE STREQUAL thread AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  target_link_options(faults_test PRIVATE -fno-sanitize-link-c++-runtime)
endif()
