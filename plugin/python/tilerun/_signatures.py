"""The C functions of plugin/python/*.cc: each one's result type, and then its arguments' types."""

from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

POINTER, STATUS, TEXT = c_void_p, c_int, c_char_p

SIGNATURES: dict[str, tuple[Any, ...]] = {
    # cache_api.cc
    "tilerun_cache_survey": (STATUS, c_bool, POINTER),
    "tilerun_export": (
        STATUS, TEXT, c_size_t, POINTER, POINTER, c_size_t, c_size_t, POINTER, POINTER, c_size_t,
        POINTER
    ),
    "tilerun_exported_load": (STATUS, TEXT, TEXT, POINTER, POINTER, POINTER, POINTER, POINTER),
    "tilerun_exported_run": (STATUS, POINTER, POINTER, POINTER),
    "tilerun_exported_destroy": (STATUS, POINTER),
    # callbacks_api.cc
    "tilerun_take_call": (STATUS, POINTER, POINTER, POINTER),
    "tilerun_answer_call": (STATUS, c_size_t, POINTER, POINTER),
    "tilerun_fail_call": (STATUS, TEXT, c_size_t),
    # feeds_api.cc
    "tilerun_feed_close": (STATUS, POINTER),
    "tilerun_feed_destroy": (None, POINTER),
    "tilerun_feed_stats": (None, POINTER, POINTER),
    "tilerun_feed_wait": (c_int, POINTER, POINTER),
    "tilerun_feed_interrupt": (None, POINTER),
    "tilerun_feed_excuse": (None, POINTER, c_int),
    "tilerun_feed_has_failure": (STATUS, POINTER, POINTER),
    "tilerun_feed_take_failure": (STATUS, POINTER, c_bool, POINTER),
    "tilerun_infeed_cut_short": (None, POINTER),
    "tilerun_infeed_open": (
        STATUS, POINTER, POINTER, c_int64, c_int64, c_int64, c_double, c_bool, POINTER, c_int64,
        c_int64
    ),
    "tilerun_infeed_reserve": (STATUS, POINTER, c_int64, POINTER, POINTER),
    "tilerun_infeed_commit": (c_bool, POINTER),
    "tilerun_infeed_finish": (STATUS, POINTER, c_int, TEXT),
    "tilerun_outfeed_open": (STATUS, POINTER, POINTER, c_bool, c_int64, c_double),
    "tilerun_outfeed_await": (STATUS, POINTER, c_double, POINTER, POINTER),
    "tilerun_outfeed_take": (STATUS, POINTER, POINTER, c_int64, POINTER),
    "tilerun_embedding_open": (STATUS, POINTER, POINTER, POINTER, c_int64, c_int, c_bool),
    # ffi_api.cc
    "tilerun_ffi_register_handlers": (STATUS, TEXT, TEXT, POINTER, POINTER, POINTER, POINTER),
    "tilerun_ffi_register_type": (STATUS, TEXT, POINTER, POINTER),
    "tilerun_ffi_set_host_finder": (STATUS, POINTER),
    # platforms_api.cc
    "tilerun_load_platform": (STATUS, TEXT, TEXT),
    "tilerun_op_tally_start": (None,),
    "tilerun_op_tally_read": (STATUS, POINTER),
    # process_api.cc
    "tilerun_check_not_forked": (STATUS,),
    "tilerun_fail_waiters": (None,),
    "tilerun_fail_at_exit": (None, c_int),
    "tilerun_spare_daemon_threads": (None, POINTER),
    # report.cc
    "tilerun_last_error": (c_size_t, POINTER),
    # reports_api.cc
    "tilerun_report_options": (STATUS, POINTER, POINTER, POINTER),
    "tilerun_recorder_start": (STATUS, c_int64, c_bool, POINTER),
    "tilerun_recorder_stop": (STATUS, POINTER),
    "tilerun_recorder_read": (STATUS, POINTER, POINTER),
    "tilerun_recorder_read_cpu": (STATUS, POINTER, POINTER),
    "tilerun_recorder_destroy": (STATUS, POINTER),
    "tilerun_set_refusal_listener": (STATUS, POINTER),
    # runs_api.cc
    "tilerun_launches_mark": (STATUS, POINTER),
    "tilerun_launches_ended": (c_bool, POINTER),
    "tilerun_launches_destroy": (None, POINTER),
    "tilerun_effectful_runs": (STATUS, POINTER, POINTER),
    "tilerun_cancel_runs": (STATUS, c_int64, c_int64, POINTER, POINTER),
    "tilerun_finish_callbacks_in_calls": (None,),
    "tilerun_note_error_seen": (None, TEXT, c_size_t),
    "tilerun_take_unseen_failures": (STATUS, POINTER, POINTER),
    # setup_api.cc
    "tilerun_configure": (STATUS, TEXT),
    "tilerun_set_default_device_count": (STATUS, c_int),
    "tilerun_keep_open": (STATUS, TEXT),
    "tilerun_set_lapack_path": (STATUS, TEXT),
    "tilerun_share_host_array": (None, POINTER),
    # sim_api.cc
    "tilerun_link_stats": (STATUS, TEXT, c_int, POINTER),
    "tilerun_sim_totals": (STATUS, c_int, POINTER),
    "tilerun_sim_drain": (STATUS, c_int, POINTER),
    "tilerun_sim_has_traps": (STATUS, c_int, POINTER),
    "tilerun_reset_seed": (STATUS, c_uint64),
    # tasks_api.cc
    "tilerun_usable_cpus": (STATUS, POINTER),
    "tilerun_measure_thread_costs": (STATUS, POINTER),
    "tilerun_begin_trace": (STATUS,),
    "tilerun_replay_trace": (STATUS, POINTER, POINTER, POINTER),
}  # fmt: skip
