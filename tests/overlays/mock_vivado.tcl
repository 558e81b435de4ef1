# Stands in for `vivado -mode batch -source FILE`. It appends each command to commands.log, one word to a
# tab. The design's slowest path takes $env(MOCK_PATH_NS), and the "bitstream" is a line of text.
set log [open commands.log a]
proc record {words} {puts $::log [join $words \t]; flush $::log}
proc write {path text} {
    file mkdir [file dirname $path]
    set file [open $path w]
    puts $file $text
    close $file
}

foreach command {
    add_files update_compile_order create_bd_design create_bd_cell connect_bd_intf_net connect_bd_net
    assign_bd_address validate_bd_design save_bd_design make_wrapper wait_on_run close_project current_fileset
} {
    proc $command args "record \[linsert \$args 0 $command\]"
}
foreach command {get_bd_cells get_bd_pins get_bd_intf_pins get_bd_addr_spaces get_bd_addr_segs get_files get_runs} {
    proc $command name {return $name}
}
proc get_ipdefs {quiet vlnv} {expr {[string match $::env(MOCK_MISSING_IP) $vlnv] ? "" : $vlnv}}

proc create_project args {
    record [linsert $args 0 create_project]
    file delete -force project
}

proc set_property {key value object} {
    if {$key ne "-dict"} {return [record [list set_property $object $key $value]]}
    foreach {key setting} $value {
        record [list set_property $object $key $setting]
        if {[regexp {FPGA0_PERIPHERAL_FREQMHZ|PL0_REF_CTRL__FREQMHZ} $key]} {
            set ::mhz [expr {$setting * $::env(MOCK_CLOCK_ERROR)}]
        }
    }
}

proc slack {} {expr {1000.0 / $::mhz - $::env(MOCK_PATH_NS)}}

proc get_property {key object} {
    switch -glob $key {
        CONFIG.*ACT_*FREQMHZ {return $::mhz}
        STATS.WNS {return [slack]}
        PROGRESS {return $::env(MOCK_PROGRESS)}
    }
    error "unknown property $key"
}

# Like Vivado, this writes a bitstream whether or not timing is met.
proc launch_runs args {
    record [list launch_runs $::mhz]
    set verdict [expr {[slack] < 0 ? "Timing constraints are not met." : "All user specified timing constraints are met."}]
    write project/kaf.runs/impl_1/system_wrapper_timing_summary_routed.rpt $verdict
    write project/kaf.runs/impl_1/system_wrapper.bit "not a bitstream: mock at $::mhz MHz"
    write project/kaf.gen/sources_1/bd/system/hw_handoff/system.hwh "<EDKSYSTEM/>"
}

source [lindex $argv end]
