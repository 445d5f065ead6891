tilerun_library(executor
  SOURCES allocator.cc event.cc executor.cc executor_core.cc fork.cc host_backed_device.cc host_bytes.cc
          host_memory_pool.cc lanes.cc launch_scope.cc memory_commands.cc page_source.cc platform.cc
          platform_options.cc process_exit.cc race_checker.cc stream.cc tensor_control.cc timer.cc
          transfer.cc work_queue.cc
  DEPS tilerun_base tilerun_config)
