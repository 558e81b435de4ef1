# Builds an overlay: the largest core that fits, at the fastest clock that meets timing. design.tcl, beside
# this file, lists the sizes and the clocks. Vivado 2022.1 has Tcl 8.5.
#     vivado -mode batch -source build.tcl

cd [file dirname [file normalize [info script]]]
source design.tcl

# Each row of Vivado's utilisation report, and the share of it that leaves room to route.
set resources {LUTs {(?:Slice|CLB) LUTs} 0.9 flip-flops {(?:Slice|CLB) Registers} 0.9
               {block RAMs} {Block RAM Tile} 1.0 DSPs DSPs 1.0}
set most_placements 4

proc read_file {path args} {
    set file [open $path rb]
    set contents [read $file {*}$args]
    close $file
    return $contents
}

proc write_file {path contents} {
    set file [open $path wb]
    puts $file $contents
    close $file
}

# Gives up on this size. `share` is how much of it might fit.
proc too_large {share reason} {
    return -code error -errorcode [list TOO_LARGE $share] $reason
}

proc make_block_design {} {
    create_bd_design system
    foreach {name vlnv config} $::cells {
        lassign [split $vlnv :] vendor library kind
        if {$library eq "module_ref"} {
            create_bd_cell -type module -reference $kind $name
        } else {
            # Each Vivado has its own version of the processing system.
            if {$name eq "ps"} {set vlnv $vendor:$library:$kind}
            create_bd_cell -type ip -vlnv $vlnv $name
        }
        if {[llength $config]} {set_property -dict $config [get_bd_cells $name]}
    }
    foreach port $::board_ports {make_bd_intf_pins_external [get_bd_intf_pins $port]}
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
}

proc synthesise {verilog} {
    create_project -force kaf project -part $::part
    add_files -norecurse $verilog
    update_compile_order -fileset sources_1
    make_block_design
    add_files -norecurse [make_wrapper -files [get_files system.bd] -top]
    set_property top system_wrapper [current_fileset]
    update_compile_order -fileset sources_1
    launch_runs synth_1 -jobs 4
    catch {wait_on_run synth_1}
    if {[get_property PROGRESS [get_runs synth_1]] ne "100%"} {
        foreach log [glob -nocomplain project/kaf.runs/*/runme.log] {
            if {[regexp {Synth 8-5834\] Design needs (\d+) (\w+)[^\n]* (\d+)} [read_file $log] -> used what has]} {
                too_large [expr {double($has) / $used}] "it needs $used $what of $has"
            }
        }
        error "synthesis failed; see runme.log in each folder of [pwd]/project/kaf.runs"
    }
    open_run synth_1
}

# Describes the open design's area, or gives up on it if it overflows the part.
proc check_area {} {
    set report [report_utilization -return_string]
    set areas [set overflows {}]
    set share 1.0
    foreach {name row room} $::resources {
        if {![regexp -line "^\\| $row\\*? +\\| +(\[0-9.\]+) .* (\\d+) \\|\[^|\]+\\|\\s*$" $report -> used has]} continue
        lappend areas "$used $name of $has"
        if {$used > $has} {
            lappend overflows [lindex $areas end]
            set share [expr {min($share, $room * $has / $used)}]
        }
    }
    if {[llength $overflows]} {too_large $share "it needs [join $overflows { and }]"}
    return [join $areas ", "]
}

# The processor's divisors make the clock, so one synthesis serves any rate, whatever PLL Vivado assumed.
proc constrain {mhz} {
    set clock [get_clocks $::clock_name]
    set jitter [get_property INPUT_JITTER $clock]
    set pins [get_pins [get_property SOURCE_PINS $clock]]
    create_clock -name $::clock_name -period [expr {floor(1e6 / $mhz) / 1000}] $pins
    set_input_jitter [get_clocks $::clock_name] $jitter
}

proc meets_timing {} {
    set report [report_timing_summary -return_string]
    write_file timing.rpt $report
    return [expr {[string first "All user specified timing constraints are met." $report] >= 0}]
}

proc place_and_route {mhz} {
    close_design
    open_run synth_1
    constrain $mhz
    opt_design
    if {[catch {place_design; phys_opt_design; route_design}]
        || ![report_route_status -boolean_check ROUTED_FULLY]
        || [report_route_status -boolean_check ERRORS_IN_ROUTES]} {
        too_large 0.9 "it could not be placed and routed"
    }
    if {![meets_timing]} {phys_opt_design -directive AggressiveExplore}
}

# Gives the first clock that is met. A routed design is tried at each slower clock before it is routed again,
# and that is worth the time only where its slowest path misses by under 15%.
proc close_timing {} {
    set placements 0
    foreach {mhz parameters} $::clocks {
        if {$placements} {
            constrain $mhz
            if {[meets_timing]} {return $mhz}
            set slack [get_property SLACK [get_timing_paths -setup]]
            if {$slack < -0.15 * 1000 / $mhz || $placements == $::most_placements} continue
        }
        place_and_route $mhz
        incr placements
        if {[meets_timing]} {return $mhz}
        puts [format "Missed timing at %.1f MHz" $mhz]
    }
    error "no clock met timing; see [pwd]/timing.rpt, and try a smaller core"
}

# The .hwh is given the clock that was met, since pynq sets the clock from it. Its last note lets the driver
# tell that the two files are from one build.
proc export {overlay mhz report} {
    set hwh [read_file project/kaf.gen/sources_1/bd/system/hw_handoff/system.hwh]
    foreach {key value} [dict get $::clocks $mhz] {
        if {![regsub "(NAME=\"$key\" VALUE=\")\[^\"\]*" $hwh "\\1$value" hwh]} {error "the .hwh has no $key"}
    }
    set_property BITSTREAM.CONFIG.USERID 0x[string range $overlay end-7 end] [current_design]
    write_bitstream -force $overlay.bit
    binary scan [read_file $overlay.bit $::pairing_bytes] H* start
    write_file $overlay.hwh "$hwh\n[format $::report_note $report]\n[format $::pairing_note $start]"
    write_file $overlay.txt $report
}

proc build_size {overlay verilog description} {
    synthesise $verilog
    check_area
    set mhz [close_timing]
    set report [format "%s\nVivado %s met timing at %.1f MHz on the %s\nWith the DMA: %s" \
        $description [version -short] $mhz $::part [check_area]]
    export $overlay $mhz $report
    puts "Built $overlay.bit\n$report"
}

proc build {} {
    if {$::tcl_platform(platform) eq "windows" && [string length [pwd]] > 80} {
        error "Vivado's paths would pass Windows's limit; move this folder to a short path, such as C:/kaf"
    }
    foreach {share options overlay verilog description} $::sizes {
        if {$overlay ne ""} {file delete $overlay.bit $overlay.hwh $overlay.txt}
    }
    set wanted 1.0
    foreach {share options overlay verilog description} $::sizes {
        if {$share > $wanted} continue
        if {$overlay eq ""} {error "$failure; try $options"}
        if {![catch {build_size $overlay $verilog $description} reason how]} return
        lassign [dict get $how -errorcode] kind fits
        if {$kind ne "TOO_LARGE"} {error $reason}
        close_project
        set failure "$overlay does not fit the $::part: $reason"
        puts $failure
        set wanted [expr {$share * $fits}]
    }
    error "$failure; try a much smaller core"
}

file delete advice.txt
if {[catch build message]} {
    write_file advice.txt $message
    puts "ERROR: $message"
    exit 1
}
