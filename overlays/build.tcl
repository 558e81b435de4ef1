# Builds an overlay at the fastest clock that meets timing. design.tcl, beside this file, says which.
#     vivado -mode batch -source build.tcl

cd [file dirname [file normalize [info script]]]
source design.tcl

proc add_cell {name vlnv} {
    lassign [split $vlnv :] vendor library kind
    if {$library eq "module_ref"} {
        create_bd_cell -type module -reference $kind $name
        return
    }
    if {[llength [get_ipdefs -quiet $vlnv]] == 0} {
        puts "WARNING: this Vivado has no $vlnv, which is in 2022.1; using the version that it has"
        set vlnv $vendor:$library:$kind:*
    }
    create_bd_cell -type ip -vlnv $vlnv $name
}

# Gives the clock that Vivado will time the design at, in MHz.
proc make_block_design {clock_config} {
    create_bd_design system
    foreach {name vlnv config} $::cells {
        add_cell $name $vlnv
        if {$name eq "ps"} {set config [concat $config $clock_config]}
        if {[llength $config]} {set_property -dict $config [get_bd_cells $name]}
    }
    foreach {manager subordinate} $::buses {
        connect_bd_intf_net [get_bd_intf_pins $manager] [get_bd_intf_pins $subordinate]
    }
    foreach {driver loads} $::nets {
        foreach load $loads {connect_bd_net [get_bd_pins $driver] [get_bd_pins $load]}
    }
    foreach {space segment offset size} $::mappings {
        assign_bd_address -offset $offset -range $size -target_address_space [get_bd_addr_spaces $space] \
            [get_bd_addr_segs $segment] -force
    }
    validate_bd_design
    save_bd_design
    return [get_property $::timed_mhz_key [get_bd_cells ps]]
}

proc make_project {clock_config} {
    create_project -force kaf project -part $::part
    add_files -norecurse $::top.v
    add_files -fileset constrs_1 -norecurse constraints.xdc
    set_property used_in_synthesis false [get_files constraints.xdc]
    update_compile_order -fileset sources_1
    set timed_mhz [make_block_design $clock_config]
    add_files -norecurse [make_wrapper -files [get_files system.bd] -top]
    set_property top system_wrapper [current_fileset]
    update_compile_order -fileset sources_1
    return $timed_mhz
}

proc implement {} {
    launch_runs impl_1 -to_step write_bitstream -jobs 4
    wait_on_run impl_1
    if {[get_property PROGRESS [get_runs impl_1]] ne "100%"} {
        error "the design did not build; see runme.log in each folder of [pwd]/project/kaf.runs"
    }
}

proc read_file {path args} {
    set file [open $path rb]
    set contents [read $file {*}$args]
    close $file
    return $contents
}

proc meets_timing {} {
    set report [read_file project/kaf.runs/impl_1/system_wrapper_timing_summary_routed.rpt]
    return [expr {[string first "All user specified timing constraints are met." $report] >= 0}]
}

# The note at the end of the .hwh lets the driver tell that the two files are from one build.
proc export {} {
    file copy project/kaf.runs/impl_1/system_wrapper.bit $::overlay.bit
    file copy project/kaf.gen/sources_1/bd/system/hw_handoff/system.hwh $::overlay.hwh
    binary scan [read_file $::overlay.bit $::pairing_bytes] H* start
    set file [open $::overlay.hwh a]
    puts $file [format $::pairing_note $start]
    close $file
}

proc build {} {
    file delete $::overlay.bit $::overlay.hwh
    set ceiling_mhz 1e9
    foreach {mhz clock_config} $::clocks {
        if {$mhz > $ceiling_mhz} continue
        set timed_mhz [make_project $clock_config]
        if {abs($timed_mhz / $mhz - 1) > 0.001} {
            puts "WARNING: asked for $mhz MHz, and Vivado times the design at $timed_mhz MHz"
        }
        implement
        set slack [get_property STATS.WNS [get_runs impl_1]]
        close_project
        if {[meets_timing]} {
            export
            set runs_mhz [expr {$::pll_mhz / ceil($::pll_mhz / ($timed_mhz * 1.001))}]
            puts [format "%s met timing at %.1f MHz, and will run at %.1f MHz" $::overlay $timed_mhz $runs_mhz]
            return
        }
        puts [format "%s missed timing at %.1f MHz, with a worst slack of %s ns" $::overlay $timed_mhz $slack]
        # A run takes a long time, so pass over any clock that the slowest path misses by more than 15%.
        set ceiling_mhz [expr {1.15 * 1000 / (1000.0 / $timed_mhz - $slack)}]
    }
    error "no clock met timing; try a lower --mhz, or a smaller core"
}

if {[catch build message]} {
    puts "ERROR: $message"
    exit 1
}
