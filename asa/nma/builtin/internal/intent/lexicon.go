package intent

import (
	"strings"
	"sync"
)

// class is the part that a word or phrase plays in a request.
type class uint8

const (
	unknown class = iota
	filler
	stop // the end of a clause

	// Values.
	node
	address
	number
	duration
	percent
	protocol
	family
	topic
	here
	everywhere

	// What is asked for.
	repair
	diagnose
	show
	report
	assure
	optimize
	connect
	add
	remove
	set
	raise
	lower
	block
	unblock
	unsupported

	// Mood.
	polite
	asks     // makes what follows a question or a tale, not an order
	verb     // opens a question at the start of a clause
	wish     // what follows is wanted, rather than observed
	not      // "cannot": a complaint, or a negation
	dont     // "do not": an order at the start of a clause
	hedge    // a condition or a time, which the agent cannot honour
	except   // a restriction, likewise
	readOnly // "change nothing"
	yes

	// Traffic.
	reach
	reached
	traffic
	trouble
	works
	network
	unfit // "in maintenance", which is no complaint
	advertise

	// Prepositions and keywords.
	from
	to
	between
	and
	on
	via
	avoid
	up
	down
	dev
	port
	mtu
	bytes
	metric
	fallback // "default"
	blackhole
	forwarding
	limit
)

// phrases lists, by class, what operators say. Apostrophes are left out.
func phrases() map[class]string {
	return map[class]string{
		filler: `a,an,the,my,our,your,its,their,this,that,these,those,it,them,me,us,we,i,you,im,ive,weve,there,theres,be,been,being,
			hi,hello,hey,thanks,thank you,thx,cheers,ok,okay,sorry,oops,now,right now,asap,urgent,immediately,quickly,again,anymore,
			any more,longer,still,just,also,too,currently,current,suddenly,at all,at the moment,seems,seem,seems to,seem to,appears to,
			appear to,looks like,able to,some,any,something,node,router,host,machine,box,device,server,table,tables,static,new,
			entry,entries,configured,kernel,ip,state,status,info,information,details,about,for me,for us,tendril,meant,mean,am,
			out,go ahead and,go,need to,needs to,have to,try to,trying to,help,help me,today,this morning,no idea,not sure,last,past,
			recent,recently,latest,every,each,all,both,ways,directions,whole,entire,full,if needed,if necessary,if possible,if you can,
			if so,if not,if it is broken,if its broken,if broken,if it breaks,when it breaks,if it fails,when it fails,if it goes down,
			when you can,when you get a chance,as soon as possible,end to end,one,round trip,there is,there are,but,or,
			dont know,do not know,administratively,admin,doing,used to,be able to,u,ur,team,guys,folks,someone,somebody,anyone,
			really,totally,completely,apparently,basically,properly,utc,gmt,pm,ty,tia,regards,needed,required,no matter what,for some reason,no clue,
			not urgent,no rush,no hurry,dont ask,dont ask questions,dont worry,dont think,dont wait,no luck,no joy,no dice,no difference,no effect,no worries,no problem,cant tell,cant figure out,cant work out,dont care,dont understand,if you could,if you dont mind,if you would,once more,once again`,
		here:       `here,this node,this router,this host,this box,this machine,local,locally,localhost`,
		everywhere: `everywhere,all nodes,all routers,all devices,all hosts,all the nodes,all the routers,every node,every router,each node,each router,network wide,network-wide,everyone`,
		network:    `network,everything,anything,lab,fabric,domain,whatever`,

		repair: `fix,repair,restore,remediate,resolve,heal,mend,correct,recover,rectify,remedy,solve,unbreak,reconnect,reestablish,
			re-establish,sort,sort out,put right,put it right,put back,put it back,bring back,bring it back,get it back,take care of,
			deal with,handle,fixing,repairing,restoring,needs fixing,need fixing,make it work,get it working,get it going,
			do whatever,do what it takes,do what you need,do what you can,do what you must,do something,do the needful,do your thing,do your magic,work your magic,
			a fix,make it right,make it go,set it right,get it up,get this working,get that working,get them working,get it sorted,get this sorted,
			sorting,resolving,remediating,remediation,revive,reinstate,unfuck,patch it,patch it up,address it,address this,clear it up,straighten,autofix,self-heal,fx,action this,action it,please action,pls action,look after,see to it,
			work around,work around it,route around it,make it so,make it stop,make it go away,get on it,change whatever,apply a fix,deploy a fix,apply the fix,if you fixed,if you repaired,if you restored,attend to,
			stabilise,stabilize,normalise,normalize,mitigate,clean it up,clean this up,open it up,re-add it,add it back,apply whatever,
			make the necessary changes,make the necessary change,make any necessary changes,make the needed changes,make the required changes`,
		diagnose: `diagnose,diagnosis,troubleshoot,investigate,debug,check,verify,test,confirm,trace,traceroute,tracepath,analyse,analyze,
			examine,inspect,explain,find,find out,figure out,work out,look into,look at,have a look,take a look,root cause,cause,locate,
			identify,determine,see if,see whether,see why,health check,going on,happening,whats up,rca,triage,probe,mtr,dig into,look`,
		show:     `show,sh,list,display,print,dump,give,tell,query,view,fetch,describe,propose,draw,suggest,recommend,let me see,let me know,get me`,
		report:   `report,summarise,summarize,summary,overview,inventory,health`,
		assure:   `assure,monitor,watch,keep,keep an eye on,keep watching,guarantee,maintain,stays,stay,remains,remain`,
		optimize: `optimise,optimize,improve,speed up,faster,fastest,better,best,quickest,minimise,minimize,reduce,lowest`,
		connect:  `connect,reroute,re-route,force,pin,push,shift,steer,send,move,divert,redirect`,
		add:      `add,create,assign,install,configure,set up,setup,build,establish,provision,put`,
		remove:   `delete,del,remove,rm,withdraw,unassign,get rid of`,
		set:      `set,bump,adjust,make the,change,modify,replace,update,point,bring,take,turn,switch,increase,decrease,raise,lower`,
		raise:    `enable,no shut,no shutdown,unshut,activate,re-enable,reenable`,
		lower:    `disable,shut,shutdown,deactivate`,
		block:    `block,deny,drop`,
		unblock:  `unblock,allow,permit,stop blocking,stop dropping`,
		unsupported: `reboot,restart,reload,reset,wipe,erase,destroy,flush,clear,kill,upgrade,format,break,cut,disconnect,isolate,stop,
			prevent,eliminate,forbid,undo,revert,rollback,roll back,cancel,abort,ignore,forget,leave,skip,never mind,nevermind,sever,refrain`,

		polite: `please,pls,plz,plse,plox,can somebody,could somebody,can anyone,could anyone,would someone,are you able to,would you be able to,any chance of,
			id appreciate it if you could,it would be great if you could,would be great if you could,appreciate if you could,appreciate it if you could,care to,kindly,can you,could you,would you,will you,can u,could u,can someone,could someone,can we,could we,
			would you mind,do you mind,lets,id like you to,i would like you to,i want you to,i need you to,any chance you could,any chance you can,
			would it be possible to,would it be possible for you to,is it possible for you to,mind`,
		asks: `why,what,whats,which,where,wheres,who,how,hows,how come,whether,how many,any idea,tried to,attempted to,failed to,ill,well,plan to,planning to,about to`,
		verb: `is,are,was,were,do,does,did,can,could,would,will,has,have,had,shall,may,might`,
		wish: `return,make,make sure,ensure,get,let,so,so that,should,must,want,need,needs,id like,i would like`,
		not:  `not,no,cant,cannot,couldnt,isnt,arent,wasnt,doesnt,didnt,wont,hasnt,havent,unable to,no longer,nothing,nobody,none,neither,nor`,
		dont: `dont,do not,never,shouldnt,mustnt,no need to,rather not,hold off`,
		hedge: `if,when,once,after,before,until,till,while,during,tomorrow,tonight,later,midnight,noon,next week,weekend,maybe,perhaps,temporarily,
			monday,tuesday,wednesday,thursday,friday,saturday,sunday,overnight,this evening,this afternoon,yet,wait`,
		except:   `except,unless,without,only,instead,instead of,rather than,other than,apart from,excluding,provided,as long as`,
		readOnly: `dont change anything,do not change anything,dont touch anything,do not touch anything,change nothing,touch nothing,without changing anything,without touching anything,without making changes,without making any changes,without fixing,no changes,make no changes,dont make changes,dont make any changes,do not make changes,do not make any changes,read only,read-only,dry run,dry-run,diagnose only,only diagnose,diagnosis only,no repairs,no repair,no fixes,no fixing`,
		yes:      `yes,y,yeah,yep,sure`,

		reach: `reach,reaches,reaching,ping,pings,pinging,talk,talks,talking,speak,communicate,communicating,see,sees,access,contact,hit,
			get to,gets to,getting to,get through,getting through,make it to,making it to,connecting,connects,ping6,curl`,
		reached: `reachable,reached,pingable,pinged,accessible,connected,responding,respond,answering,answer,replying,alive`,
		traffic: `connectivity,reachability,connection,connections,traffic,packets,packet,path,paths,communication,comms,flow,flows,service,reply,replies,response`,
		trouble: `unreachable,inaccessible,broken,broke,dead,fail,fails,failed,failing,failure,lost,loses,losing,loss,lossy,dropped,dropping,
			drops,timeout,timeouts,time out,times out,timing out,timed out,wrong,problem,problems,issue,issues,trouble,fault,faults,outage,
			slow,flaky,flapping,stopped,gone,missing,blocked,blocking,blackholed,looping,loop,offline,degraded,latency,delay,rtt,intermittent,
			borked,busted,hosed,toast,kaput,dies,died,dying,dark,hang,hangs,stuck,unresponsive,unavailable,unreliable,unstable,faulty,bad,refused,mismatch,misconfigured,mess,stuck in active,stuck in idle,stuck in connect,stuck in init,stuck in exstart,stuck in exchange,damage,blockage,is cut off,are cut off`,
		works:     `work,works,working,flowing,healthy,fine,back,restored,fixed,repaired,resolved,sorted,going,getting,arrive,arriving,passing,online,up and running,to normal,normal,operational,functional`,
		unfit:     `maintenance,drained,draining,decommissioned,out of service,out of action,congested,overloaded,untrusted,off limits,being replaced,being upgraded`,
		advertise: `advertise,advertises,advertising,advertised,advertisement,announce,announces,announcing,announced,announcement`,

		from:       `from,source,src,respond to,responding to,reply to,replying to`,
		to:         `to,toward,towards,destination,dst,dest,with,into,for`,
		between:    `between`,
		and:        `and,then,and then`,
		on:         `on,at,of,in,across`,
		via:        `via,through,thru,over,gateway,gw,next hop,next-hop,nexthop,by way of,using,go through,going through,goes through,passing through`,
		avoid:      `avoid,avoiding,avoids,bypass,bypassing,around,away from,not via,not through,without using,without going through,without passing through,without crossing,not using`,
		up:         `up`,
		down:       `down,off`,
		dev:        `dev`,
		port:       `port`,
		mtu:        `mtu`,
		bytes:      `byte,bytes,size`,
		metric:     `metric`,
		fallback:   `default`,
		blackhole:  `blackhole,black hole,null route,null-route`,
		forwarding: `forwarding,ip_forward`,
		limit:      `under,below,within,less than,at most,max,maximum,no more than`,
	}
}

func topicPhrases() map[Topic]string {
	return map[Topic]string{
		Interfaces: `interface,interfaces,int,link,links,ports,nic,nics`,
		Addresses:  `address,addresses,addr,addrs,ips`,
		Routes:     `route,routes,routing,fib,rib`,
		Neighbours: `neighbour,neighbours,neighbor,neighbors,neigh,arp,ndp`,
		Counters:   `counter,counters,statistics,stats,errors,interface counters,interface statistics,interface stats,interface errors,packet counters,traffic counters`,
		Rules:      `rule,rules,policy rules,routing rules,policy routing`,
		Filters:    `filter,filters,firewall,acl,acls,nftables,iptables,iptables rules,nftables rules,nft rules,filter rule,filter rules,firewall rule,firewall rules`,
		Sessions:   `session,sessions,bgp,ebgp,ibgp,ospf,ospf6,ospfv2,ospfv3,frr,peering,peerings,adjacency,adjacencies,routing sessions,routing session,routing protocols`,
		Topology:   `topology,map,wiring,cabling,nodes,routers,peers,wired`,
		Changes:    `changes,changed,anything change,history,happened,drift,change log,changelog`,
	}
}

// longestPhrase is the most words that any phrase has.
const longestPhrase = 7

var lexicon = sync.OnceValue(func() map[string]token {
	words := map[string]token{
		"tcp": {class: protocol, value: "tcp"}, "udp": {class: protocol, value: "udp"}, "icmp": {class: protocol, value: "icmp"},
		"ssh": {class: protocol, value: "tcp", number: 22}, "http": {class: protocol, value: "tcp", number: 80},
		"telnet": {class: protocol, value: "tcp", number: 23}, "ntp": {class: protocol, value: "udp", number: 123},
		"https": {class: protocol, value: "tcp", number: 443}, "dns": {class: protocol, value: "udp", number: 53},
		"ipv4": {class: family, number: 4}, "v4": {class: family, number: 4}, "-4": {class: family, number: 4},
		"ipv6": {class: family, number: 6}, "v6": {class: family, number: 6}, "-6": {class: family, number: 6},
	}
	words["loopback"] = token{class: unknown, value: "lo"}
	for c, list := range phrases() {
		for phrase := range strings.SplitSeq(list, ",") {
			words[strings.TrimSpace(phrase)] = token{class: c}
		}
	}
	for t, list := range topicPhrases() {
		for phrase := range strings.SplitSeq(list, ",") {
			words[phrase] = token{class: topic, value: string(t)}
		}
	}
	return words
})
